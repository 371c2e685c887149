"""How alike two vectors are."""

import numpy as np

SCALE = 20.0  # from cosines to logits, as in sentence-transformers' MultipleNegativesRankingLoss


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def similarities(first: np.ndarray, second: np.ndarray, kind: str = "cosine") -> np.ndarray:
    """Compare vectors along their last axis, by one of sentence-transformers' functions."""
    if kind == "cosine":
        return np.sum(unit_rows(first) * unit_rows(second), axis=-1)
    if kind == "dot":
        return np.sum(first * second, axis=-1)
    return -np.linalg.norm(first - second, 1 if kind == "manhattan" else 2, axis=-1)
