"""The probability above which a label is chosen: tuned on scored rows, or given by the user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.label_names import by_name, number

LARGEST_LOGIT = 30  # of a threshold, whose probability must stay between 0 and 1


@dataclass(frozen=True)
class Aim:
    """With neither limit, the aim is the best F1."""

    min_precision: float | None = None
    min_recall: float | None = None
    positive: int = 1  # which of two classes is aimed at

    def __str__(self) -> str:
        if self.min_precision is not None:
            return f"a precision of {self.min_precision:g}"
        return "the best F1" if self.min_recall is None else f"a recall of {self.min_recall:g}"


class Tuned(NamedTuple):
    thresholds: tuple[float, ...]
    unreached: list[str]  # the labels for which no threshold meets the aim


def as_logits(thresholds: Sequence[float]) -> np.ndarray:
    values = np.array(thresholds)
    return (np.log(values) - np.log1p(-values)).astype(np.float32)


def best_threshold(logits: np.ndarray, truth: np.ndarray, aim: Aim) -> tuple[float, bool]:
    """Return a probability half way between two rows' logits, and whether it meets the aim.

    Where none does, it is the one that comes closest.
    """
    from scipy.special import expit
    from sklearn.metrics import precision_recall_curve

    if not 0 < truth.sum() < len(truth):  # such rows say nothing of where it should lie
        return 0.5, aim.min_precision is None and aim.min_recall is None
    precision, recall, lowest_on = precision_recall_curve(truth, logits.astype(np.float64))
    precision = precision[:-1]
    recall = recall[:-1]
    is_reached = True
    if aim.min_precision is not None:
        is_reached = bool(precision.max() >= aim.min_precision)
        best = np.lexsort((precision, recall, np.minimum(precision, aim.min_precision)))[-1]
    elif aim.min_recall is not None:
        best = np.lexsort((recall, precision, recall >= aim.min_recall))[-1]
    else:
        best = (precision * recall / np.maximum(precision + recall, 1e-12)).argmax()
    highest_off = lowest_on[best - 1] if best else lowest_on[0] - 2
    logit = np.clip((lowest_on[best] + highest_off) / 2, -LARGEST_LOGIT, LARGEST_LOGIT)
    return float(expit(logit)), is_reached


def of_two_classes(threshold: float, positive: int) -> tuple[float, float]:
    """One class is above its threshold exactly when the other is below its own."""
    return (1 - threshold, threshold) if positive == 1 else (threshold, 1 - threshold)


def given_thresholds(given: Any, names: tuple[str, ...]) -> dict[int | None, float]:
    """Return thresholds by output, and under None one for every label.

    `given` is a number, a mapping from labels to numbers, or words such as `0.8` and `spam=0.9`.
    """
    if isinstance(given, Mapping):
        given = [f"{label}={value}" for label, value in given.items()]
    found: dict[int | None, float] = {}
    for entry in map(str, given if isinstance(given, list | tuple) else [given]):
        label, _, written = entry.rpartition("=")
        value = number(written)
        if value is None or not 0 < value < 1:
            raise TfbertError(
                f"{option('threshold')} has {listing([entry])!r}; give a number between 0 and 1, "
                f"or {names[-1]}=0.8. Texts to predict go before it."
            )
        found[output_named(label, names) if label else None] = value
    return found


def output_named(label: str, names: tuple[str, ...]) -> int:
    [output] = by_name(names, [label])
    if output is None:
        raise TfbertError(f"the model has no label {listing([label])!r}. It has {listing(names)}.")
    return output
