"""Find the best documents of an index: a line of JSON for each query."""

import sys
from collections.abc import Sequence

from tfbert._base import console, files
from tfbert._config import command_line
from tfbert._settings.shared import RUNTIME

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _search(arguments))


def _search(arguments: Sequence[str] | None) -> None:
    parser = command_line.Parser("search", __doc__)
    parser.add_argument("folder", metavar="FOLDER", help="what tfbert index wrote")
    parser.add_argument("queries", nargs="+", metavar="QUERY", help="the texts to search for")
    parser.add_argument(
        "--top-k", type=int, default=10, metavar="K", help="results for each query (default: 10)"
    )
    parser.add_reranking()
    parser.add_moved_model()
    parser.add_loading_settings(("device", "xla"))
    options = parser.parse(arguments)

    from tfbert._search.reranker import Reranker
    from tfbert._search.searcher import Searcher

    settings = command_line.given(options, RUNTIME)
    searcher = Searcher(files.user_path(options.folder), options.moved, settings)
    reranker = Reranker.open(options.rerank, options.candidates, settings)
    found = searcher.search(options.queries, options.top_k, reranker)
    for query, results in zip(options.queries, found, strict=True):
        console.output(files.to_json({"query": query, "results": results}))


if __name__ == "__main__":
    sys.exit(main())
