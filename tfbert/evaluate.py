"""Score a trained model on a labelled file."""

import sys
from collections.abc import Sequence

from tfbert._base import console, files
from tfbert._config import command_line, run_config

__all__ = ["main"]

_LOADING = ("revision", *run_config.PREPROCESSING, "memory_limit", *run_config.RUNTIME)
_DATA = ("text", "label", *run_config.READING)


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _evaluate(arguments))


def _evaluate(arguments: Sequence[str] | None) -> None:
    parser = command_line.Parser("evaluate", __doc__)
    parser.add_argument("model", metavar="MODEL", help=command_line.MODEL_HELP)
    parser.add_argument("--data", required=True, metavar="DATA", help="the labelled file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_settings((*_DATA, *_LOADING), **command_line.AS_IN_TRAINING)
    options = parser.parse(arguments)
    loading, data = command_line.given(options, _LOADING), command_line.given(options, _DATA)

    from tfbert._api.model import load
    from tfbert._data.readers.sources import locate

    locate(options.data)
    scores = load(options.model, **loading).evaluate(options.data, **data)
    if options.json:
        console.output(files.to_json(scores))
    else:
        command_line.show_scores(scores)


if __name__ == "__main__":
    sys.exit(main())
