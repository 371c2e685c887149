"""Find the rows that a person should look at: a run's doubtful labels, or those to label next."""

import sys
from collections.abc import Sequence

from tfbert._base.errors import TfbertError
from tfbert._config import command_line
from tfbert._settings.shared import FILE_READING

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _review(arguments))


def _parser() -> command_line.Parser:
    parser = command_line.Parser("review", __doc__)
    parser.add_argument("model", metavar="RUN", help="a run folder; with --data, any model")
    parser.add_argument("--out", metavar="FILE", help="write to a .csv, .jsonl or .parquet file")
    parser.add_argument("--data", metavar="DATA", help="unlabelled rows, to choose among")
    parser.add_argument(
        "--count", type=int, metavar="N", help="the most rows (default: all doubtful, or 100)"
    )
    parser.add_argument(
        "--id", action="append", default=[], metavar="COL", help="a column to copy into each row"
    )
    parser.add_settings(("text", *FILE_READING))
    parser.add_loading_settings()
    return parser


def _review(arguments: Sequence[str] | None) -> None:
    options = _parser().parse(arguments)

    from tfbert._inference.loaded_model import LoadedModel
    from tfbert._inference.writers import (
        NOT_ONLY_VECTORS,
        output_target,
        suffix_of,
        write_no_records,
        write_records,
    )
    from tfbert._review.review import ReviewOptions, review, training_config

    model = LoadedModel(options.model, command_line.loading(options))
    data = options.data or training_config(model)[1].train
    target = output_target(options.out, data) if options.out else None
    if target and suffix_of(target) == ".npy":
        raise TfbertError(NOT_ONLY_VECTORS)
    reading = command_line.given(options, FILE_READING)
    asked = ReviewOptions(options.count, options.text or (), tuple(options.id), reading)
    found = review(model, options.data, asked)
    if found.records:
        write_records([found.records], target)
    elif target:
        write_no_records(found.shape, target)


if __name__ == "__main__":
    sys.exit(main())
