"""An index that is open, with the model that it was built with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._base.extras import require_extra
from tfbert._base.options import option
from tfbert._contracts.labels import Record
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.search import text_column
from tfbert._search.nearest import exact_index, faiss_form, read_clusters
from tfbert._search.reranker import Reranker
from tfbert._search.retriever import Retriever, changes, score_matrix
from tfbert._search.store import IndexManifest, IndexPart, PassageTable
from tfbert._settings.rules import whole

USUAL_RESULTS = 10


class Searcher:
    def __init__(self, folder: Path, model: Any, settings: Mapping[str, Any]) -> None:
        """`model` is where the index's own model is now, if it has moved."""
        require_extra("search", "faiss", "an index")
        manifest = IndexManifest.read(folder)
        stored = dict(manifest.settings)
        if model is not None:
            stored.pop("revision", None)
        elif Path(manifest.model).is_absolute() and not Path(manifest.model).exists():
            raise TfbertError(
                f"{folder} was built with {manifest.model}, which is gone. Say where it is with "
                f"{option('model')}."
            )
        loaded = model
        if not isinstance(model, LoadedModel):
            loaded = LoadedModel(model or manifest.model, stored | dict(settings))
        self.retriever = Retriever.of(loaded, manifest.query_prefix)
        changed = changes(manifest.identity, self.retriever.identity)
        if changed:
            raise TfbertError(
                f"the {changed} of {loaded.spec.checkpoint.source} changed since {folder} was "
                f"built. Index the corpus again with {option('overwrite', True)}, or give the "
                f"earlier model with {option('model')}."
            )
        self.manifest = manifest
        parts = [IndexPart.open(folder / name) for name in manifest.parts]
        self._passages = PassageTable(parts)
        if manifest.lists and manifest.probes:
            self._index = read_clusters(folder / manifest.lists, manifest.probes)
        else:
            self._index = exact_index(parts, self.retriever.similarity)

    def search(
        self, queries: list[str], top_k: int, reranker: Reranker | None
    ) -> list[list[Record]]:
        count = candidate_count(queries, top_k, reranker)
        vectors = self.retriever.queries(text_column(queries, "the queries"))
        found = [self.nearest(vector, count) for vector in vectors]
        if not (reranker and found):
            return found
        logits = reranker.logits(queries, [passages_of(own) for own in found])
        return [reranked(*own, reranker)[:top_k] for own in zip(found, logits, strict=True)]

    def nearest(self, vector: np.ndarray, count: int) -> list[Record]:
        """Return the best documents, each scored exactly, by its best passage."""
        similarity = self.retriever.similarity
        asked = 2 * count
        while True:
            asked = min(asked, self.manifest.passages)
            _, [numbers] = self._index.search(faiss_form(vector[None], similarity), asked)
            numbers = np.sort(numbers[numbers >= 0])
            [scores] = score_matrix(vector[None], self._passages.vectors(numbers), similarity)
            found = self._best_documents(numbers, scores, count)
            if len(found) == count or len(numbers) < asked or asked == self.manifest.passages:
                return found
            asked *= 4

    def _best_documents(self, numbers: np.ndarray, scores: np.ndarray, count: int) -> list[Record]:
        by_id: dict[str, Record] = {}
        for place in np.argsort(-scores, kind="stable"):
            key, text, start, end = self._passages.passage(numbers[place])
            own = key if self.manifest.id_kind == "text" else int(key)
            result = {"id": own, "score": float(scores[place]), "text": text}
            by_id.setdefault(key, result | {"start": start, "end": end})
            if len(by_id) == count:
                break
        return list(by_id.values())


def candidate_count(queries: list[str], top_k: int, reranker: Reranker | None) -> int:
    """Check a search, and return how many documents its first stage must find."""
    top_k = whole(least=1).check("top_k", top_k)
    if not all(isinstance(query, str) and query.strip() for query in queries):
        raise TfbertError("a query is empty, or is no text. Give some words to search for.")
    return max(top_k, reranker.candidates) if reranker else top_k


def passages_of(results: list[Record]) -> list[str]:
    return [result["text"][result["start"] : result["end"]] for result in results]


def reranked(results: list[Record], logits: np.ndarray, reranker: Reranker) -> list[Record]:
    scores = reranker.model.task.labels.activated(logits).tolist()
    order = np.argsort(-logits, kind="stable")  # before a sigmoid can round them to ties
    return [results[place] | {"score": scores[place]} for place in order]
