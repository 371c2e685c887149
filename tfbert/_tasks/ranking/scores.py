"""MRR and nDCG, as means over the queries that have a relevant passage."""

from typing import Any

import numpy as np

from tfbert._contracts.scores import Metric, Scores, no_better_than
from tfbert._reports.mistake_sections import WORST_ROWS, Scored, shown
from tfbert._reports.page import Element, Grid, Heading
from tfbert._tasks.rank_scores import ndcg, reciprocal_rank, relevance_by_rank
from tfbert._tasks.ranking.labels import Relevance
from tfbert._tasks.regression.scores import column_scores


class RankingScores(Scores[Relevance]):
    metrics = (Metric("ndcg_at_10"), Metric("mrr"))

    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        rankings = [_ranked(outputs, targets, rows) for rows in _queries(targets)]
        scores: dict[str, Any] = {
            "ndcg_at_10": _mean([ndcg(ranked, ranked) for ranked in rankings]),
            "mrr": _mean([reciprocal_rank(ranked) for ranked in rankings]),
            "queries": len(rankings),
        }
        left_out = len(np.unique(targets[:, 1])) - len(rankings)
        if left_out:
            scores["queries_without_relevant_rows"] = left_out
        return scores

    def against_guessing(
        self, outputs: np.ndarray, targets: np.ndarray, training_targets: np.ndarray
    ) -> str | None:
        shuffled = np.random.default_rng(0).permutation(outputs)
        ours = self.compute(outputs, targets)["ndcg_at_10"]
        guessed = self.compute(shuffled, targets)["ndcg_at_10"]
        if ours > guessed:
            return None
        return no_better_than("a random order", "ndcg_at_10", ours, guessed)

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> dict[str, float]:
        return {"correlation": column_scores(outputs[:, 0], reference[:, 0])["pearson"]}

    def report(self, scored: Scored) -> list[Element]:
        found = []
        for rows in _queries(scored.targets):
            ranked = _ranked(scored.outputs, scored.targets, rows)
            most_relevant = rows[scored.targets[rows, 0].argmax()]
            query, best = scored.cells(most_relevant)
            query = scored.with_id(most_relevant, query)
            _, first = scored.cells(rows[scored.outputs[rows, 0].argmax()])
            found.append((ndcg(ranked, ranked), query, best, first))
        worst = [
            [*map(shown, texts), f"{score:.3f}"] for score, *texts in sorted(found)[:WORST_ROWS]
        ]
        header = ["query", "most relevant", "ranked first", "ndcg_at_10"]
        return [Heading("The worst rankings"), Grid(header, worst)]


def _queries(targets: np.ndarray) -> list[np.ndarray]:
    """Return the rows of each query that has a relevant one."""
    order = np.argsort(targets[:, 1], kind="stable")
    by_query = np.split(order, np.flatnonzero(np.diff(targets[order, 1])) + 1)
    return [rows for rows in by_query if targets[rows, 0].any()]


def _ranked(outputs: np.ndarray, targets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return relevance_by_rank(outputs[rows, 0], targets[rows, 0])


def _mean(values: list[float]) -> float:
    return float(np.mean(values)) if values else float("nan")
