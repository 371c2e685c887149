"""Precision, recall and their kin for each label."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfbert._reports.mistake_sections import LabelCounts


def per_label(names: Sequence[str], counts: LabelCounts) -> dict[str, dict[str, Any]]:
    """A score with nothing to divide by is 0, as in scikit-learn."""
    return {
        name: {
            "precision": correct / max(1, predicted),
            "recall": correct / max(1, actual),
            "f1": 2 * correct / max(1, predicted + actual),
            "support": actual,
        }
        for name, (correct, predicted, actual) in zip(
            names, np.transpose(counts).tolist(), strict=True
        )
    }


def with_average_precision(
    scores: dict[str, dict[str, Any]],
    ranking: np.ndarray,
    truth: np.ndarray,
    thresholds: Sequence[float],
) -> dict[str, Any]:
    """`ranking` and `truth` are [rows, labels]. The mean leaves out labels that no row has."""
    from sklearn.metrics import average_precision_score

    areas = []
    for label, own in enumerate(scores.values()):
        own["average_precision"] = None
        if own["support"]:
            areas.append(float(average_precision_score(truth[:, label], ranking[:, label])))
            own["average_precision"] = areas[-1]
        if thresholds:
            own["threshold"] = thresholds[label]
    mean = float(np.mean(areas)) if areas else float("nan")
    return {"average_precision": mean, "per_label": scores}
