"""Show how data will be read. With a model, also show its lengths in tokens and its padding."""

import sys
from collections.abc import Sequence

from tfbert._base import console, files
from tfbert._config import command_line
from tfbert._config.run_config import RunConfig
from tfbert._settings.shared import READING

__all__ = ["main"]

_DATA_SETTINGS = ("text", "label", "label_names", "task", "eval", *READING)
_MODEL_SETTINGS = ("model", "revision", "max_length", "long_texts", "overlap", "prefix", "pooling")
_SETTINGS = (*_DATA_SETTINGS, *_MODEL_SETTINGS, "batch_size")


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _preview(arguments))


def _preview(arguments: Sequence[str] | None) -> None:
    parser = command_line.Parser("preview", __doc__)
    parser.add_argument("data", metavar="DATA", help="a file, a pattern, a folder or tfds:NAME")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_settings(_SETTINGS, eval="a file to be scored, to look for texts that both have")
    options = parser.parse(arguments)
    # A config needs a model, but this placeholder is never opened.
    settings = {"model": "none", "train": options.data} | command_line.given(options, _SETTINGS)

    from tfbert._reports.preview import preview_lines
    from tfbert._training.preview import look_at

    config = RunConfig(**settings)
    has_model = bool(options.model)
    if options.json:
        findings = look_at(config, has_model, console.say)
        console.output(files.to_json(findings))
    else:
        findings = look_at(config, has_model, _print_line)
        for topic, text in preview_lines(findings):
            _print_line(topic, text)


def _print_line(topic: str, text: str) -> None:
    console.output(f"{topic:<10} {text}".rstrip())


if __name__ == "__main__":
    sys.exit(main())
