"""Label, tag, embed or rewrite texts with a trained model: a JSON record for each row, in order."""

import argparse
import sys
from collections.abc import Sequence

from tfbert._base.errors import TfbertError
from tfbert._base.imports import will_need
from tfbert._config import command_line
from tfbert._settings.shared import FILE_READING

__all__ = ["main"]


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
        "--out", metavar="FILE", help="write to a .jsonl, .csv, .parquet, .tfrecord or .npy file"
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
    parser.add_record_options()
    parser.add_settings(("text", *FILE_READING))
    parser.add_loading_settings()
    return parser


def _predict(arguments: Sequence[str] | None) -> None:
    options = _parser().parse(arguments)
    _require_one_input(options)

    from tfbert._data.readers.sources import locate
    from tfbert._inference.loaded_model import LoadedModel
    from tfbert._inference.request import Request, answerer_for
    from tfbert._inference.rows import predict_rows
    from tfbert._inference.selection import require_shard
    from tfbert._inference.writers import NOT_ONLY_VECTORS, output_target, suffix_of, write_records

    shard = require_shard(options.shard)
    if options.data:
        locate(options.data)  # a missing file is named before the model loads
    target = output_target(options.out, options.data) if options.out else None
    will_need("tfbert._engine")
    model = LoadedModel(options.model, command_line.loading(options))
    request = Request(
        prompt_name=options.prompt,
        labels=options.labels,
        template=options.template,
        multi_label=options.multi_label,
        **command_line.given(options, command_line.RECORD_OPTIONS),
    )
    answerer = answerer_for(model, request)
    gives_only_vectors = answerer.task.gives_vectors and not options.id
    if target and suffix_of(target) == ".npy" and not gives_only_vectors:
        raise TfbertError(NOT_ONLY_VECTORS)
    data = options.data or options.texts
    text = options.text or ()
    if options.texts and (options.pair or (model.reads_pairs and answerer.takes_pairs)):
        data = _as_pairs(options.texts)
        text = ("0", "1")
    reading = command_line.given(options, FILE_READING)
    found = predict_rows(answerer, data, reading, text, tuple(options.id), shard)
    write_records(found.chunks, target, found.id_types)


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
