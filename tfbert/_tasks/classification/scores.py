"""Accuracy and its kin, as scikit-learn computes them."""

import warnings
from typing import Any

import numpy as np

from tfbert._base.errors import listing
from tfbert._reports.mistake_sections import (
    LabelCounts,
    Scored,
    calibration,
    confident_mistakes,
    confusion_matrix,
    most_confident,
    scores_per_label,
)
from tfbert._reports.page import Block
from tfbert._tasks.classification.labels import ClassLabels
from tfbert._tasks.scores import Metric, Scores, no_better_than


class ClassScores(Scores[ClassLabels]):
    metrics = (Metric("accuracy"), Metric("macro_f1"), Metric("mcc"))

    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        from sklearn import metrics

        predicted = outputs.argmax(axis=1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a small set may hold a single class
            return {
                "accuracy": float(metrics.accuracy_score(targets, predicted)),
                "macro_f1": float(metrics.f1_score(targets, predicted, average="macro")),
                "mcc": float(metrics.matthews_corrcoef(targets, predicted)),
            }

    def against_guessing(
        self, outputs: np.ndarray, targets: np.ndarray, training_targets: np.ndarray
    ) -> str | None:
        majority = int(np.bincount(targets).argmax())
        ours = np.mean(outputs.argmax(axis=1) == targets)
        guessed = np.mean(targets == majority)
        if ours > guessed:
            return None
        baseline = f"the majority class, {listing([self.labels.names[majority]])!r}"
        return no_better_than(baseline, "accuracy", ours, guessed)

    def report(self, scored: Scored) -> list[Block]:
        from scipy.special import softmax

        names = self.labels.names
        targets = scored.targets
        predicted = scored.outputs.argmax(axis=1)
        confidence = softmax(scored.outputs, axis=1).max(axis=1)
        is_right = predicted == targets
        counts = LabelCounts(
            correct=np.bincount(targets[is_right], minlength=len(names)),
            predicted=np.bincount(predicted, minlength=len(names)),
            actual=np.bincount(targets, minlength=len(names)),
        )
        mistakes = [
            [scored.text(i), names[targets[i]], names[predicted[i]], f"{confidence[i]:.3f}"]
            for i in most_confident(~is_right, confidence)
        ]
        return [
            *scores_per_label(names, counts),
            confusion_matrix(names, targets, predicted),
            *calibration(confidence, is_right, "probability of the chosen label"),
            *confident_mistakes(["text", "label", "predicted", "probability"], mistakes),
        ]
