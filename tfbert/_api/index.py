"""`tfbert.Index`."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, Self

from tfbert._api.model import ColumnNames, Model, open_reranker
from tfbert._base.errors import TfbertError, listing
from tfbert._base.files import user_path
from tfbert._base.options import naming_keywords
from tfbert._config.run_config import LOADING, checked, checked_among, refuse_unknown
from tfbert._inference.loaded_model import LoadedModel
from tfbert._search.build import build_index
from tfbert._search.corpus import Corpus
from tfbert._search.reranker import Reranker
from tfbert._search.searcher import USUAL_RESULTS, Searcher
from tfbert._settings.shared import FILE_READING, RUNTIME

_Path = str | os.PathLike[str]


class Index:
    """A corpus that can be searched. Get one from `Index.build` or `Index.open`."""

    def __init__(self, searcher: Searcher, settings: dict[str, Any]) -> None:
        self._searcher = searcher
        self._reranker: Callable[..., Reranker | None] = lru_cache(1)(
            partial(open_reranker, settings=settings)
        )

    @classmethod
    @naming_keywords()
    def build(
        cls,
        model: _Path | Model,
        corpus: Any,
        *,
        out: _Path,
        text: ColumnNames = (),
        id: str | int | None = None,
        query_prefix: str | None = None,
        overwrite: bool = False,
        **settings: Any,
    ) -> Self:
        """Embed a file, a DataFrame or a list into the folder `out`, and open that.

        If it holds an index, documents are added or replaced by their ids, and with `overwrite` its
        others are removed. `settings` are those of `tfbert.load`, and of reading a file.
        """
        refuse_unknown(settings, (*LOADING, "precision", *FILE_READING))
        loading = {name: own for name, own in settings.items() if name not in FILE_READING}
        if isinstance(model, Model) and loading:
            raise TfbertError(
                f"the model is loaded already. Give {listing(loading)} to tfbert.load."
            )
        id_column = None if id is None else str(id)
        reading = checked_among(FILE_READING, settings)
        documents = Corpus.open(corpus, reading, checked("text", text), id_column)
        loaded = model._model if isinstance(model, Model) else LoadedModel(model, loading)
        build_index(loaded, documents, user_path(out), query_prefix, overwrite)
        return cls(Searcher(user_path(out), loaded, {}), loaded.runtime_settings)

    @classmethod
    @naming_keywords()
    def open(cls, folder: _Path, *, model: _Path | None = None, **settings: Any) -> Self:
        """`model` is for a model that has moved. `settings` are `device`, `precision` and `xla`."""
        refuse_unknown(settings, RUNTIME)
        return cls(Searcher(user_path(folder), model, settings), settings)

    def __len__(self) -> int:
        return self._searcher.manifest.documents

    @naming_keywords()
    def search(
        self,
        query: str | Sequence[str],
        top_k: int = USUAL_RESULTS,
        *,
        rerank: _Path | Model | None = None,
        candidates: int | None = None,
    ) -> list[Any]:
        """Each best document's `id`, `score` and `text`, and its best passage's `start` and `end`.

        A list of queries gives a list for each. `rerank` is a cross-encoder, which reorders so many
        `candidates`.
        """
        is_several = isinstance(query, Iterable) and not isinstance(query, str)
        queries: list[Any] = list(query) if is_several else [query]
        found = self._searcher.search(queries, top_k, self._reranker(rerank, candidates))
        return found if is_several else found[0]
