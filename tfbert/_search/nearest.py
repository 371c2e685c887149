"""The passages that lie nearest to a vector, by FAISS: exactly, or among a few clusters."""

import math
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfbert._base.console import stage
from tfbert._base.files import atomic
from tfbert._search.retriever import score_matrix
from tfbert._search.store import IndexPart, PassageTable, damaged_index
from tfbert._tasks.similarity import unit_rows

MOST_EXACT = 50_000  # passages, which take a few milliseconds to read
_AIMED_RECALL = 0.98  # with passages as queries
_TRAINING_ROWS_A_LIST = 40
_SAMPLED_QUERIES = 200
_DEPTH = 10


class Clusters(NamedTuple):
    file: str
    probes: int
    recall: float


def faiss_form(vectors: np.ndarray, similarity: str) -> np.ndarray:
    return np.ascontiguousarray(unit_rows(vectors) if similarity == "cosine" else vectors)


def exact_index(parts: list[IndexPart], similarity: str) -> Any:
    import faiss

    index = faiss.IndexFlat(parts[0].vectors.shape[1], _metric(similarity))
    for part in parts:
        index.add(faiss_form(part.vectors, similarity))
    return index


def read_clusters(path: Path, probes: int) -> Any:
    import faiss

    try:
        index = faiss.read_index(str(path))
    except RuntimeError:
        raise damaged_index(path) from None
    index.nprobe = probes
    return index


def write_clusters(folder: Path, parts: list[IndexPart], similarity: str) -> Clusters | None:
    """Return None where a search is best left exact."""
    import faiss

    total = sum(len(part.vectors) for part in parts)
    if total <= MOST_EXACT or similarity == "manhattan":  # for which FAISS has no clusters
        return None
    lists = int(2 * total**0.5)
    with stage("Clustering", f"{total:,} passages into {lists:,} lists"):
        width = parts[0].vectors.shape[1]
        index = faiss.index_factory(width, f"IVF{lists},SQ8", _metric(similarity))
        index.cp.min_points_per_centroid = 1
        index.train(_sample(parts, lists * _TRAINING_ROWS_A_LIST, similarity, seed=0))
        for part in parts:
            index.add(faiss_form(part.vectors, similarity))
        # A real query's neighbours lie in more lists than a passage's, which no sample of
        # passages shows. So a search reads at least as many passages as the largest exact one.
        index.nprobe = math.ceil(lists * MOST_EXACT / total)
        recall = _tuned_recall(index, parts, similarity)
    path = folder / f"lists-{uuid.uuid4().hex[:16]}.faiss"
    with atomic(path) as temporary, temporary.open("wb") as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
    return Clusters(path.name, index.nprobe, recall)


def _metric(similarity: str) -> int:
    import faiss

    distances = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}
    return distances.get(similarity, faiss.METRIC_INNER_PRODUCT)


def _sample(parts: list[IndexPart], count: int, similarity: str, seed: int) -> np.ndarray:
    ends = np.cumsum([len(part.vectors) for part in parts])
    chosen = np.random.default_rng(seed).choice(ends[-1], min(count, ends[-1]), replace=False)
    chosen.sort()
    by_part = zip(parts, ends, np.split(chosen, np.searchsorted(chosen, ends[:-1])), strict=True)
    return np.concatenate(
        [faiss_form(own.vectors[rows - end], similarity) for own, end, rows in by_part]
    )


def _tuned_recall(index: Any, parts: list[IndexPart], similarity: str) -> float:
    """Probe ever more lists, until a sample of the passages finds its true neighbours."""
    queries = _sample(parts, _SAMPLED_QUERIES, similarity, seed=1)
    best = np.empty((len(queries), 0), np.float32)
    for part in parts:
        scores = np.hstack([best, score_matrix(queries, part.vectors, similarity)])
        best = np.sort(scores, axis=1)[:, -1 - _DEPTH :]
    lowest = best[:, :1] - 1e-5  # a copy of a true neighbour is as good
    passages = PassageTable(parts)
    while True:
        _, numbers = index.search(queries, 2 * _DEPTH)
        hits = []
        for query, own, least in zip(queries, numbers, lowest, strict=True):
            scores = score_matrix(query[None], passages.vectors(own[own >= 0]), similarity)
            hits.append(min(_DEPTH, np.sum(scores >= least) - 1))  # each query also finds itself
        recall = float(np.mean(hits)) / _DEPTH
        if recall >= _AIMED_RECALL or index.nprobe == index.nlist:
            return recall
        index.nprobe = min(index.nlist, 2 * index.nprobe)
