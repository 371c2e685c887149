"""Embed a corpus into a folder that `search` and `serve` open. Run it again to add or resume."""

import sys
from collections.abc import Sequence

from tfbert._base import files
from tfbert._config import command_line
from tfbert._settings.shared import FILE_READING

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _index(arguments))


def _index(arguments: Sequence[str] | None) -> None:
    parser = command_line.Parser("index", __doc__)
    parser.add_argument("model", metavar="MODEL", help=f"an embedder: {command_line.MODEL_HELP}")
    parser.add_argument("--data", required=True, metavar="DATA", help="the documents")
    parser.add_argument(
        "--out", required=True, metavar="FOLDER", help="the index to make or update"
    )
    parser.add_argument("--id", metavar="COL", help="the column that names each document")
    parser.add_argument(
        "--overwrite", action="store_true", help="keep none of the folder's other documents"
    )
    parser.add_query_prefix()
    parser.add_settings(("text", *FILE_READING), text="the columns that make a document's text")
    parser.add_loading_settings()
    options = parser.parse(arguments)

    from tfbert._inference.loaded_model import LoadedModel
    from tfbert._search.build import build_index
    from tfbert._search.corpus import Corpus

    reading = command_line.given(options, FILE_READING)
    corpus = Corpus.open(options.data, reading, options.text or (), options.id)
    model = LoadedModel(options.model, command_line.loading(options))
    build_index(
        model, corpus, files.user_path(options.out), options.query_prefix, options.overwrite
    )


if __name__ == "__main__":
    sys.exit(main())
