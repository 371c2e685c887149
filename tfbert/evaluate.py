"""Score a trained model on a labelled file."""

import sys
from collections.abc import Sequence

from tfbert._base import console, files
from tfbert._base.imports import will_need
from tfbert._config import command_line
from tfbert._settings.shared import READING

__all__ = ["main"]

_DATA_SETTINGS = ("text", "label", "task", *READING)
_OWN = (
    "corpus",
    "rerank",
    "candidates",
    "query_prefix",
    "report",
    "id",
    "tune_thresholds",
    "min_precision",
    "min_recall",
    "positive",
    "calibrate",
    "min_accuracy",
    "min_confidence",
    "save_thresholds",
)


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _evaluate(arguments))


def _evaluate(arguments: Sequence[str] | None) -> None:
    parser = command_line.Parser("evaluate", __doc__)
    parser.add_argument("model", metavar="MODEL", help=command_line.MODEL_HELP)
    parser.add_argument("--data", required=True, metavar="DATA", help="the labelled file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--report", metavar="FILE.html", help="also write a page of the mistakes")
    parser.add_argument(
        "--id", action="append", metavar="COL", help="a column that names the report's rows"
    )
    parser.add_argument(
        "--tune-thresholds", action="store_true", help="find the thresholds of the best F1"
    )
    parser.add_argument(
        "--min-precision",
        type=float,
        metavar="X",
        help="tune for the most recall at this precision",
    )
    parser.add_argument(
        "--min-recall", type=float, metavar="X", help="tune for the most precision at this recall"
    )
    parser.add_argument("--positive", metavar="LABEL", help="which of two classes to tune for")
    parser.add_argument(
        "--calibrate", action="store_true", help="fit a temperature, for honest probabilities"
    )
    parser.add_argument(
        "--min-accuracy",
        type=float,
        metavar="X",
        help="find the confidence above which the model is this accurate",
    )
    parser.add_min_confidence()
    parser.add_argument(
        "--save-thresholds", action="store_true", help="store all that was tuned in the model"
    )
    parser.add_argument(
        "--corpus", metavar="DATA", help="all the documents that an embedder searches"
    )
    parser.add_reranking()
    parser.add_query_prefix()
    parser.add_settings(_DATA_SETTINGS)
    parser.add_loading_settings()
    options = parser.parse(arguments)
    reading = command_line.given(options, _DATA_SETTINGS)

    from tfbert._api.model import load
    from tfbert._data.readers.sources import locate

    locate(options.data)  # a missing file is named before the model loads
    will_need("tfbert._engine")
    model = load(options.model, **command_line.loading(options))
    scores = model.evaluate(
        options.data, **{name: getattr(options, name) for name in _OWN}, **reading
    )
    if options.json:
        console.output(files.to_json(scores))
    else:
        command_line.show_scores(scores)
        command_line.show_scores_per_label(scores)


if __name__ == "__main__":
    sys.exit(main())
