"""Score a trained model on a labelled file."""

import sys
from collections.abc import Sequence

from tfbert import _cli, _config, _console, _files

__all__ = ["main"]

_LOADING = ("revision", *_config.FEEDING, "memory_limit", *_config.RUNTIME)
_DATA = ("text", "label", *_config.READING)


def main(arguments: Sequence[str] | None = None) -> int:
    return _cli.run(lambda: _evaluate(arguments))


def _evaluate(arguments: Sequence[str] | None) -> None:
    parser = _cli.Parser("evaluate", __doc__)
    parser.add_argument("model", metavar="MODEL", help=_cli.MODEL_HELP)
    parser.add_argument("--data", required=True, metavar="DATA", help="the labelled file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_settings((*_DATA, *_LOADING), **_cli.AS_IN_TRAINING)
    options = parser.parse(arguments)
    loading, data = _cli.given(options, _LOADING), _cli.given(options, _DATA)

    from tfbert._api import load
    from tfbert._data.sources import locate

    locate(options.data)
    scores = load(options.model, **loading).evaluate(options.data, **data)
    if options.json:
        _console.output(_files.to_json(scores))
    else:
        _cli.show_scores(scores)


if __name__ == "__main__":
    sys.exit(main())
