"""A head's first weights: a logistic regression on the embedder's vectors."""

import numpy as np

from tfbert._contracts.head_match import LinearHead

_INVERSE_PENALTY = 10  # scikit-learn's C, chosen on the dev parts in docs/few-labels.md
_ABSENT = -10.0  # the logit of a label that no row has


def fit_classes(
    vectors: np.ndarray, targets: np.ndarray, labels: int, weights: np.ndarray | None
) -> LinearHead:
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
    return LinearHead(kernel, bias)


def fit_added_classes(
    vectors: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    start: LinearHead,
    is_new: np.ndarray,
) -> LinearHead:
    """Fit the new classes' rows against the known ones, which scikit-learn cannot hold still."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    inputs = np.column_stack([vectors, np.ones(len(vectors))])
    logits = inputs @ np.column_stack(start).T
    is_target = targets[:, None] == np.arange(len(is_new))
    row_weights = _INVERSE_PENALTY * (np.ones(len(targets)) if weights is None else weights)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits[:, is_new] = inputs @ flat.reshape(is_new.sum(), -1).T
        logs = log_softmax(logits, axis=1)
        errors = row_weights[:, None] * (np.exp(logs) - is_target)
        loss = flat @ flat / 2 - row_weights @ logs[is_target]
        return loss, flat + (errors[:, is_new].T @ inputs).ravel()

    zeros = np.zeros(is_new.sum() * inputs.shape[1])
    rows = minimize(loss_and_gradient, zeros, method="L-BFGS-B", jac=True).x
    rows = rows.reshape(is_new.sum(), -1)
    return start.with_rows(is_new, LinearHead(rows[:, :-1], rows[:, -1]))


def fit_multi_hot(
    vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
) -> LinearHead:
    fits = [fit_classes(vectors, is_on.astype(int), 2, weights) for is_on in targets.T]
    kernel = np.stack([kernel[1] - kernel[0] for kernel, _ in fits])
    return LinearHead(kernel, np.stack([bias[1] - bias[0] for _, bias in fits]))
