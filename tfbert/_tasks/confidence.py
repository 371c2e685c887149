"""How far a model's probabilities can be trusted: one temperature, and a cut for abstaining."""

from typing import NamedTuple

import numpy as np

_TEMPERATURES = (0.02, 50.0)
# The chance that the accuracy above a cut is truly as high as is claimed for it.
_CERTAINTY = 0.95


class Cut(NamedTuple):
    min_confidence: float
    is_reached: bool


def fitted_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """Return the divisor of the logits that makes classes, or multi-hot rows, likeliest.

    As in Platt's scaling, the targets are a little uncertain. Otherwise rows that are all right
    would ask for a probability of 1.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    logits = logits.astype(np.float64)
    doubt = 1 / (len(logits) + 2)
    if targets.ndim == 2:  # each label is then a choice between off and on
        logits = np.stack([np.zeros(logits.size), logits.ravel()], axis=1)
        targets = targets.ravel().astype(int)
    is_target = targets[:, None] == np.arange(logits.shape[1])
    wanted = np.where(is_target, 1 - doubt, doubt / (logits.shape[1] - 1))

    def loss(log_temperature: float) -> float:
        return -(wanted * log_softmax(logits / np.exp(log_temperature), axis=1)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURES)).x))


def accuracy_by_coverage(confidence: np.ndarray, is_right: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each possible cut, falling, with how many rows it answers and how many are right."""
    order = np.argsort(-confidence, kind="stable")
    falling = confidence[order]
    answered = np.flatnonzero(np.append(falling[1:] < falling[:-1], True)) + 1
    # A cut lies half way to the next row. The last one answers everything.
    cuts = np.append((falling[answered[:-1] - 1] + falling[answered[:-1]]) / 2, 0.0)
    return cuts, answered, np.cumsum(is_right[order])[answered - 1]


def cut_for(accuracy: float, confidence: np.ndarray, is_right: np.ndarray) -> Cut:
    """Return the lowest cut whose accuracy is surely high enough, or else the surest one.

    Surely means by Clopper and Pearson's lower bound.
    """
    from scipy.stats import beta

    cuts, answered, right = accuracy_by_coverage(confidence, is_right)
    bounds = np.nan_to_num(beta.ppf(1 - _CERTAINTY, right, answered - right + 1))
    reaching = np.flatnonzero(bounds >= accuracy)
    if reaching.size:
        return Cut(float(cuts[reaching[-1]]), is_reached=True)
    return Cut(float(cuts[bounds.argmax()]), is_reached=False)
