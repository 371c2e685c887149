"""A head's first weights: a logistic regression on the embedder's vectors."""

from typing import NamedTuple

import numpy as np

_INVERSE_PENALTY = 10  # scikit-learn's C, chosen on the dev parts in docs/few-labels.md
_ABSENT = -10.0  # the logit of a label that no row has


class Linear(NamedTuple):
    kernel: np.ndarray  # [labels, width]
    bias: np.ndarray


def fit_classes(
    vectors: np.ndarray, targets: np.ndarray, labels: int, weights: np.ndarray | None
) -> Linear:
    from sklearn.linear_model import LogisticRegression

    kernel = np.zeros((labels, vectors.shape[1]), np.float32)
    bias = np.full(labels, _ABSENT, np.float32)
    present = np.unique(targets)
    bias[present] = 0
    if len(present) > 1:
        model = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000)
        model.fit(vectors, targets, weights)
        # For two classes it gives only the second one's log-odds.
        shares = np.array([-0.5, 0.5]) if len(present) == 2 else np.ones(len(present))
        kernel[present] = shares[:, None] * model.coef_
        bias[present] = shares * model.intercept_
    return Linear(kernel, bias)


def fit_flags(vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> Linear:
    fits = [fit_classes(vectors, flags.astype(int), 2, weights) for flags in targets.T]
    kernel = np.stack([kernel[1] - kernel[0] for kernel, _ in fits])
    return Linear(kernel, np.stack([bias[1] - bias[0] for _, bias in fits]))
