"""Show how data will be read. With a model, also show its lengths in tokens and its padding."""

import sys
from collections.abc import Sequence

from tfbert._base import console, files
from tfbert._config import command_line, run_config

__all__ = ["main"]

_SETTINGS = (
    *("text", "label", "label_names", "task", "eval", *run_config.READING),
    *("model", "revision", "max_length", "long_texts", "overlap", "prefix", "batch_size"),
)


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _preview(arguments))


def _preview(arguments: Sequence[str] | None) -> None:
    parser = command_line.Parser("preview", __doc__)
    parser.add_argument("data", metavar="DATA", help="a file, a pattern, a folder or tfds:NAME")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_settings(_SETTINGS, eval="a file to be scored, to look for texts that both have")
    options = parser.parse(arguments)
    settings = {"model": "none", "train": options.data} | command_line.given(options, _SETTINGS)

    from tfbert._reports.preview import preview_lines
    from tfbert._training.preview import look_at

    def tell(topic: str, text: str) -> None:
        console.output(f"{topic:<10} {text}".rstrip())

    config = run_config.RunConfig(**settings)
    found = look_at(config, bool(options.model), console.say if options.json else tell)
    if options.json:
        console.output(files.to_json(found))
        return
    for line in preview_lines(found):
        tell(*line)


if __name__ == "__main__":
    sys.exit(main())
