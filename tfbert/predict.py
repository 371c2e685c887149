"""Label, tag, embed or rewrite texts with a trained model: a JSON record for each row, in order."""

import argparse
import sys
from collections.abc import Sequence

from tfbert._base import files
from tfbert._base.errors import TfbertError
from tfbert._config import command_line
from tfbert._config.settings import FILE_READING

__all__ = ["main"]

_SETTINGS = ("text", *FILE_READING, *command_line.LOADING)


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _predict(arguments))


def _parser() -> command_line.Parser:
    parser = command_line.Parser("predict", __doc__)
    parser.add_argument("model", metavar="MODEL", help=command_line.MODEL_HELP)
    parser.add_argument("texts", nargs="*", default=[], metavar="TEXT", help="the texts to label")
    parser.add_argument(
        "--data", metavar="DATA", help="a file of texts, in place of TEXT; - is standard input"
    )
    parser.add_argument(
        "--out", metavar="FILE", help="write to a .jsonl, .csv, .parquet or .npy file"
    )
    parser.add_argument(
        "--pair",
        action="store_true",
        help="take the TEXTs two at a time, as a run trained on pairs does",
    )
    parser.add_argument(
        "--id",
        action="append",
        default=[],
        metavar="COL",
        help="a column of DATA to copy into each record; repeat it for several",
    )
    parser.add_argument(
        "--shard", default="0/1", metavar="K/N", help="take block K, from 0, of N equal blocks"
    )
    parser.add_argument(
        "--labels",
        nargs="+",
        metavar="NAME",
        help="choose among these, by an NLI model or an embedder",
    )
    parser.add_argument(
        "--template",
        metavar="TEXT",
        help="a sentence around each label (default: This example is {}.)",
    )
    parser.add_argument("--multi-label", action="store_true", help="judge each label by itself")
    parser.add_argument("--prompt", metavar="NAME", help="one of an embedder's own prompts")
    parser.add_threshold()
    parser.add_settings(_SETTINGS, **command_line.AS_IN_TRAINING)
    parser.add_prediction_precision()
    return parser


def _predict(arguments: Sequence[str] | None) -> None:
    options = _parser().parse(arguments)
    settings = command_line.given(options, _SETTINGS)
    _require_one_input(options)

    from tfbert._data.readers.sources import locate
    from tfbert._inference.flags import model_from_flags
    from tfbert._inference.search import named_prompt
    from tfbert._inference.selection import require_shard
    from tfbert._inference.writers import NOT_ONLY_VECTORS, check_target, write_records
    from tfbert._inference.zero_shot import zero_shot
    from tfbert._tasks.decisions import with_thresholds

    shard = require_shard(options.shard)
    sources = locate(options.data) if options.data else []
    target = check_target(files.user_path(options.out), sources) if options.out else None
    model = model_from_flags(options)
    if options.prompt:
        model = model.variant(prefix=named_prompt(model, options.prompt))
    labeller = zero_shot(
        model, options.labels, options.template, options.multi_label, options.threshold
    )
    if options.threshold and not labeller:
        model.take_thresholds(with_thresholds(model.task, options.threshold))
    gives_only_vectors = not (labeller or options.id or model.task.columns.joins_texts)
    if target and target.suffix.lower() == ".npy" and not gives_only_vectors:
        raise TfbertError(NOT_ONLY_VECTORS)
    data = options.data or options.texts
    text_columns = settings.get("text", ())
    if options.texts and (options.pair or (model.reads_pairs and not labeller)):
        data = _as_pairs(options.texts)
        text_columns = ("0", "1")
    id_columns = tuple(options.id)
    reading = command_line.given(options, FILE_READING)
    source = model.open(data, reading, columns=(*text_columns, *id_columns))
    write_records(model.predict(source, text_columns, id_columns, shard, labeller), target)


def _require_one_input(options: argparse.Namespace) -> None:
    """Check that there are texts or a file, but not both. Only a file has columns to name."""
    if options.data:
        is_valid = not options.texts
    else:
        is_valid = bool(options.texts) and not options.text and not options.id
    if (options.labels or options.threshold) and not (options.texts or options.data):
        flag = "--labels" if options.labels else "--threshold"
        raise TfbertError(
            f"there is no text to label. Put the texts before {flag}, or give --data."
        )
    if not is_valid:
        raise TfbertError("give either texts, or a file with --data and its column with --text.")


def _as_pairs(texts: list[str]) -> list[tuple[str, str]]:
    if len(texts) % 2 == 1:
        raise TfbertError(
            f"this model reads pairs, and {len(texts)} texts are given. Give two for each pair."
        )
    return list(zip(texts[::2], texts[1::2], strict=True))


if __name__ == "__main__":
    sys.exit(main())
