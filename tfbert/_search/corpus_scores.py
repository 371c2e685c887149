"""An exact search of a whole corpus for each query, scored as trec_eval does."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tfbert._base.console import counter
from tfbert._inference.search import text_column
from tfbert._reports.mistake_sections import WORST_ROWS, shown
from tfbert._reports.page import Element, Grid, Heading
from tfbert._search.judged_corpus import JudgedCorpus
from tfbert._search.reranker import Reranker
from tfbert._search.retriever import Passages, Retriever, score_matrix
from tfbert._tasks.rank_scores import DEPTH, ndcg, reciprocal_rank

_DEEPEST = 100  # of the scores
_QUERIES_AT_ONCE = 256


class _BestDocuments(NamedTuple):
    """Both are [queries, depth], best first."""

    documents: np.ndarray  # by their places in the corpus
    spans: np.ndarray  # each one's best passage


class CorpusScores(NamedTuple):
    scores: dict[str, Any]
    report: Callable[[], list[Element]]


def corpus_scores(
    retriever: Retriever, judged: JudgedCorpus, reranker: Reranker | None = None
) -> CorpusScores:
    found = _search(retriever, judged, max(_DEEPEST, reranker.candidates if reranker else 0))
    rankings = _reranked(judged, found, reranker) if reranker else found.documents
    by_query = _scores(judged, rankings)
    scores: dict[str, Any] = {name: float(own.mean()) for name, own in by_query.items()}
    if reranker:
        before = _scores(judged, found.documents)
        for name in ("ndcg_at_10", "mrr_at_10"):
            scores[f"{name}_before_rerank"] = float(before[name].mean())
    scores |= {"queries": len(judged.queries), "documents": len(judged.ids)}
    return CorpusScores(scores, partial(_worst_searches, judged, rankings, by_query["ndcg_at_10"]))


def _worst_searches(judged: JudgedCorpus, rankings: np.ndarray, ndcgs: np.ndarray) -> list[Element]:
    worst = [query for query in np.argsort(ndcgs, kind="stable")[:WORST_ROWS] if ndcgs[query] < 1]
    best = [max(judged.relevance[query].items(), key=lambda own: own[1])[0] for query in worst]
    first = [judged.ids[rankings[query, 0]] for query in worst]
    texts = judged.texts_of({*best, *first})
    rows = [
        [
            shown(judged.queries[query]),
            *(shown(f"[{key}] {texts.get(key, '')}") for key in keys),
            f"{ndcgs[query]:.3f}",
        ]
        for query, *keys in zip(worst, best, first, strict=True)
    ]
    return [
        Heading("The worst searches"),
        Grid(["query", "most relevant", "found first", "ndcg_at_10"], rows),
    ]


def _search(retriever: Retriever, judged: JudgedCorpus, depth: int) -> _BestDocuments:
    """Only the best documents so far are held, so the corpus may be of any size."""
    queries = retriever.queries(text_column(judged.queries, "the queries"))
    by_id = np.array(sorted(range(len(judged.ids)), key=judged.ids.__getitem__))
    id_ranks = np.argsort(by_id)
    starts = range(0, len(queries), _QUERIES_AT_ONCE)
    blocks = [queries[start : start + _QUERIES_AT_ONCE] for start in starts]
    best = [
        (np.empty((len(own), 0), np.int64), np.empty((len(own), 0), np.int64)) for own in blocks
    ]
    spans = []
    passed_documents = passed_passages = 0
    with counter("Searching", len(judged.ids)) as advance:
        for documents in judged:
            passages = retriever.passages(documents.texts)
            ranks = id_ranks[passed_documents:][: len(passages.counts)]
            for number, block in enumerate(blocks):
                scores, places = _best_passages(block, passages, retriever.similarity)
                keys = np.hstack([best[number][0], _sort_keys(scores, ranks)])
                places = np.hstack([best[number][1], places + passed_passages])
                kept = np.argpartition(keys, -min(depth, keys.shape[1]), axis=1)[:, -depth:]
                best[number] = (
                    np.take_along_axis(keys, kept, 1),
                    np.take_along_axis(places, kept, 1),
                )
            spans.append(passages.spans)
            passed_documents += len(passages.counts)
            passed_passages += len(passages.spans)
            advance(len(passages.counts))
    keys, places = map(np.vstack, zip(*best, strict=True))
    order = np.argsort(keys, axis=1)[:, ::-1]
    keys, places = (np.take_along_axis(each, order, 1) for each in (keys, places))
    return _BestDocuments(by_id[keys & 0xFFFFFFFF], np.concatenate(spans)[places])


def _best_passages(
    queries: np.ndarray, passages: Passages, similarity: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return each document's best score and the passage that has it, both [queries, documents]."""
    scores = score_matrix(queries, passages.vectors, similarity)
    firsts = np.cumsum(passages.counts) - passages.counts
    best = np.maximum.reduceat(scores, firsts, axis=1)
    is_best = scores == np.repeat(best, passages.counts, axis=1)
    return best, np.maximum.reduceat(
        np.where(is_best, np.arange(scores.shape[1]), 0), firsts, axis=1
    )


def _sort_keys(scores: np.ndarray, id_ranks: np.ndarray) -> np.ndarray:
    """Return integers that rise with the score, and in a tie with the id, as trec_eval sorts."""
    bits = scores.astype(np.float32).view(np.int32).astype(np.int64)
    return np.where(bits < 0, -(bits & 0x7FFFFFFF), bits) << 32 | id_ranks


def _reranked(judged: JudgedCorpus, found: _BestDocuments, reranker: Reranker) -> np.ndarray:
    candidates = found.documents[:, : reranker.candidates]
    texts = judged.texts_of({judged.ids[place] for place in candidates.ravel()})
    passages = [
        [
            texts[judged.ids[place]][start:end]
            for place, (start, end) in zip(own, spans, strict=False)
        ]
        for own, spans in zip(candidates, found.spans, strict=True)
    ]
    order = np.argsort(-np.stack(reranker.logits(judged.queries, passages)), axis=1, kind="stable")
    rest = found.documents[:, reranker.candidates :]
    return np.hstack([np.take_along_axis(candidates, order, axis=1), rest])


def _scores(judged: JudgedCorpus, rankings: np.ndarray) -> dict[str, np.ndarray]:
    """Return each query's. A query with no relevant document scores 0."""
    names = ("ndcg_at_10", "recall_at_1", "recall_at_10", "recall_at_100", "mrr_at_10")
    by_query = np.zeros((len(rankings), len(names)))
    for own, ranking, relevance in zip(by_query, rankings, judged.relevance, strict=True):
        ranked = np.array([relevance.get(judged.ids[place], 0.0) for place in ranking])
        grades = np.array(list(relevance.values()))
        if grades.any():
            recalls = (
                np.count_nonzero(ranked[:k]) / np.count_nonzero(grades) for k in (1, 10, 100)
            )
            first = reciprocal_rank(ranked) if ranked[:DEPTH].any() else 0.0
            own[:] = (ndcg(ranked, grades), *recalls, first)
    return dict(zip(names, by_query.T, strict=True))
