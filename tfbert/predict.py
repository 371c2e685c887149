"""Label, tag or rewrite texts with a trained model: a JSON record for each row, in order."""

import sys
from collections.abc import Sequence

from tfbert._base import files
from tfbert._base.errors import TfbertError
from tfbert._config import command_line, run_config

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _predict(arguments))


def _predict(arguments: Sequence[str] | None) -> None:
    parser = command_line.Parser("predict", __doc__)
    parser.add_argument("model", metavar="MODEL", help=command_line.MODEL_HELP)
    parser.add_argument("texts", nargs="*", default=[], metavar="TEXT", help="the texts to label")
    parser.add_argument(
        "--data", metavar="DATA", help="a file of texts, in place of TEXT; - is standard input"
    )
    parser.add_argument("--out", metavar="FILE", help="write to a .jsonl, .csv or .parquet file")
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
    names: tuple[str, ...] = (
        "text",
        *run_config.FILE_READING,
        "revision",
        *run_config.PREPROCESSING,
        "memory_limit",
    )
    names += run_config.RUNTIME
    parser.add_settings(names, **command_line.AS_IN_TRAINING)
    options = parser.parse(arguments)
    settings = command_line.given(options, names)
    if bool(options.texts) == bool(options.data) or (
        (options.text or options.id) and not options.data
    ):
        raise TfbertError("give either texts, or a file with --data and its column with --text.")

    from tfbert._data.readers.sources import locate
    from tfbert._inference.loaded_model import Inference, require_shard
    from tfbert._inference.writers import check_target, write_records

    shard = require_shard(options.shard)
    sources = locate(options.data) if options.data else []
    target = check_target(files.user_path(options.out), sources) if options.out else None
    runtime = {name: settings.get(name, "auto") for name in run_config.RUNTIME}
    model = Inference(
        run_config.checked("model", options.model),
        command_line.given(options, run_config.PREPROCESSING),
        revision=settings.get("revision"),
        memory_limit=settings.get("memory_limit"),
        **runtime,
    )
    data, text = options.data or options.texts, settings.get("text", ())
    if options.texts and (options.pair or model.reads_pairs):
        if len(data) % 2:
            raise TfbertError(
                f"this model reads pairs, and {len(data)} texts are given. Give two for each pair."
            )
        data, text = list(zip(data[::2], data[1::2], strict=True)), ("0", "1")
    ids = tuple(options.id)
    source = model.open(
        data, command_line.given(options, run_config.FILE_READING), columns=(*text, *ids)
    )
    write_records(model.predict(source, text, ids, shard), target)


if __name__ == "__main__":
    sys.exit(main())
