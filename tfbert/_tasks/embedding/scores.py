"""Search among the scored rows' own documents, or the correlation of cosines with scores."""

from typing import Any, NamedTuple

import numpy as np

from tfbert._contracts.scores import Metric, Scores
from tfbert._reports.mistake_sections import WORST_ROWS, Scored, shown
from tfbert._reports.page import Element, Grid, Heading, Text
from tfbert._tasks.embedding.labels import MatchingTexts
from tfbert._tasks.rank_scores import DEPTH, ndcg, reciprocal_rank, relevance_by_rank
from tfbert._tasks.regression.scores import column_scores, scatter_plot
from tfbert._tasks.similarity import SCALE, similarities, unit_rows

_QUERIES_AT_ONCE = 256


class _QueryResult(NamedTuple):
    """One query's result."""

    example: int  # the first that has the query
    best: int  # the document found, among all rows' documents end to end
    ndcg: float
    recall: float
    reciprocal_rank: float
    loss: float


class _VectorScores(Scores[MatchingTexts]):
    computes_loss = True

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> dict[str, float]:
        return {"cosine": float(similarities(outputs, reference).mean())}


class SearchScores(_VectorScores):
    """Each distinct query is searched for among all distinct positives and negatives."""

    metrics = (Metric("ndcg_at_10"), Metric("recall_at_1"), Metric("mrr_at_10"))

    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        searches = _searches(outputs, targets)
        return {
            "loss": float(np.mean([search.loss for search in searches])),
            "ndcg_at_10": float(np.mean([search.ndcg for search in searches])),
            "recall_at_1": float(np.mean([search.recall for search in searches])),
            "mrr_at_10": float(np.mean([search.reciprocal_rank for search in searches])),
            "queries": len(searches),
            "documents": len(np.unique(targets[:, 1:])),
        }

    def against_guessing(
        self, outputs: np.ndarray, targets: np.ndarray, training_targets: np.ndarray
    ) -> str | None:
        if len(np.unique(targets[:, 1:])) > DEPTH:
            return None
        return f"the eval set has {DEPTH} documents or fewer, which flatters its scores."

    def report(self, scored: Scored) -> list[Element]:
        searches = _searches(scored.outputs, scored.targets)
        missed = [search for search in searches if not search.recall]
        rows = []
        for search in sorted(missed, key=lambda search: -search.loss)[:WORST_ROWS]:
            query, positive, *_ = scored.cells(search.example)
            example, column = divmod(search.best, scored.targets.shape[1] - 1)
            found = scored.cells(example)[column + 1]
            rows.append(
                [scored.with_id(search.example, shown(query)), shown(positive), shown(found)]
            )
        return [
            Heading("The worst searches"),
            Text(f"{len(missed):,} of {len(searches):,} queries find another document first."),
            Grid(["query", "its document", "found first"], rows),
        ]


class CosineScores(_VectorScores):
    metrics = (Metric("spearman"), Metric("pearson"))

    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        scores = column_scores(similarities(outputs[:, 0], outputs[:, 1]), targets)
        return {"loss": scores["rmse"] ** 2} | {name: scores[name] for name in self.names()}

    def against_guessing(
        self, outputs: np.ndarray, targets: np.ndarray, training_targets: np.ndarray
    ) -> str | None:
        if self.compute(outputs, targets)["spearman"] > 0:
            return None
        return "the cosines do not rise with the scores. Check that a high score means alike."

    def report(self, scored: Scored) -> list[Element]:
        cosines = similarities(scored.outputs[:, 0], scored.outputs[:, 1])
        worst = [
            [scored.text(example), f"{scored.targets[example]:.3f}", f"{cosines[example]:.3f}"]
            for example in np.argsort(-np.abs(cosines - scored.targets))[:WORST_ROWS]
        ]
        return [
            Heading("Calibration"),
            scatter_plot("Scores against cosines", cosines, scored.targets),
            Heading("The largest errors"),
            Grid(["texts", "score", "cosine"], worst),
        ]


def _searches(outputs: np.ndarray, targets: np.ndarray) -> list[_QueryResult]:
    from scipy.special import logsumexp

    numbers, places = np.unique(targets[:, 1:], return_index=True)
    documents = unit_rows(outputs[:, 1:].reshape(-1, outputs.shape[2])[places])
    positives: dict[int, set[int]] = {}
    for query, document in zip(targets[:, 0], np.searchsorted(numbers, targets[:, 1]), strict=True):
        positives.setdefault(query, set()).add(document)
    examples = np.unique(targets[:, 0], return_index=True)[1]

    searches = []
    for start in range(0, len(examples), _QUERIES_AT_ONCE):
        some = examples[start : start + _QUERIES_AT_ONCE]
        for example, cosines in zip(some, unit_rows(outputs[some, 0]) @ documents.T, strict=True):
            query = targets[example, 0]
            own = list(positives[query])
            relevance = np.zeros(len(documents))
            relevance[own] = 1
            cosines[(numbers == query) & (relevance == 0)] = -np.inf  # the query's own text
            depth = min(DEPTH, len(cosines))
            top = cosines >= np.partition(cosines, -depth)[-depth]
            ranked = relevance_by_rank(cosines[top], relevance[top])[:DEPTH]
            search = _QueryResult(
                example=int(example),
                best=int(places[cosines.argmax()]),
                ndcg=ndcg(ranked, relevance[own]),
                recall=ranked[0] / len(own),
                reciprocal_rank=reciprocal_rank(ranked) if ranked.any() else 0.0,
                loss=logsumexp(SCALE * cosines) - logsumexp(SCALE * cosines[own]),
            )
            searches.append(search)
    return searches
