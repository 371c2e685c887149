"""How well one query's documents are ordered. A tie counts against the model."""

import numpy as np

DEPTH = 10


def relevance_by_rank(scores: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    return relevance[np.lexsort((relevance, -scores))]


def reciprocal_rank(ranked: np.ndarray) -> float:
    """`ranked` is each document's relevance, the best scored first. One must be above 0."""
    return 1 / (1 + int(np.argmax(ranked > 0)))


def ndcg(ranked: np.ndarray, relevance: np.ndarray) -> float:
    """`ranked` may stop at DEPTH. `relevance` has all relevant documents, in any order."""
    return _discounted_gain(ranked) / _discounted_gain(np.sort(relevance)[::-1])


def _discounted_gain(ranked: np.ndarray) -> float:
    gains = ranked[:DEPTH]
    return float(np.sum(gains / np.log2(np.arange(len(gains)) + 2)))
