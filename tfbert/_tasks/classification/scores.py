"""Accuracy and its kin, as scikit-learn computes them."""

import warnings
from typing import Any

import numpy as np

from tfbert._base.errors import listing
from tfbert._contracts.scores import Metric, Scores, no_better_than
from tfbert._contracts.thresholds import Aim, Tuned, best_threshold, of_two_classes
from tfbert._reports.mistake_sections import (
    LabelCounts,
    Scored,
    calibration,
    confident_mistakes,
    confusion_matrix,
    most_confident,
    precision_recall_curves,
    scores_per_label,
)
from tfbert._reports.page import Element
from tfbert._tasks.classification.labels import ClassLabels
from tfbert._tasks.per_label import per_label, with_average_precision


class ClassScores(Scores[ClassLabels]):
    metrics = (Metric("accuracy"), Metric("macro_f1"), Metric("mcc"))

    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        from sklearn import metrics

        predicted = self.labels.chosen(outputs)
        notes = {"thresholds": "tuned"} if self.labels.thresholds else {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a small set may hold a single class
            return {
                "accuracy": float(metrics.accuracy_score(targets, predicted)),
                "macro_f1": float(metrics.f1_score(targets, predicted, average="macro")),
                "mcc": float(metrics.matthews_corrcoef(targets, predicted)),
                **notes,
            }

    @property
    def can_tune_thresholds(self) -> bool:
        return len(self.labels) == 2

    def details(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        scores = per_label(self.labels.names, self._counts(outputs, targets))
        return with_average_precision(
            scores, *_one_against_rest(outputs, targets), self.labels.thresholds
        )

    def tuned_thresholds(self, outputs: np.ndarray, targets: np.ndarray, aim: Aim) -> Tuned:
        log_odds = outputs[:, aim.positive] - outputs[:, 1 - aim.positive]
        threshold, is_reached = best_threshold(log_odds, targets == aim.positive, aim)
        unreached = [] if is_reached else [self.labels.names[aim.positive]]
        return Tuned(of_two_classes(threshold, aim.positive), unreached)

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> dict[str, float]:
        is_same = self.labels.chosen(outputs) == self.labels.chosen(reference)
        return {"agreement": float(np.mean(is_same))}

    def _counts(self, outputs: np.ndarray, targets: np.ndarray) -> LabelCounts:
        predicted = self.labels.chosen(outputs)
        columns = (targets[predicted == targets], predicted, targets)
        return LabelCounts(*(np.bincount(each, minlength=len(self.labels)) for each in columns))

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

    def report(self, scored: Scored) -> list[Element]:
        names = self.labels.names
        targets = scored.targets
        predicted = self.labels.chosen(scored.outputs)
        confidence = self.labels.scores_of(scored.outputs)[np.arange(len(targets)), predicted]
        is_right = predicted == targets
        counts = self._counts(scored.outputs, targets)
        mistakes = [
            [scored.text(i), names[targets[i]], names[predicted[i]], f"{confidence[i]:.3f}"]
            for i in most_confident(~is_right, confidence)
        ]
        return [
            *scores_per_label(names, counts),
            *precision_recall_curves(names, *_one_against_rest(scored.outputs, targets), counts),
            confusion_matrix(names, targets, predicted),
            *calibration(confidence, is_right, "probability of the chosen label"),
            *confident_mistakes(["text", "label", "predicted", "probability"], mistakes),
        ]


def _one_against_rest(outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's log-probability and whether it is right, both [rows, classes]."""
    from scipy.special import log_softmax

    is_right = targets[:, None] == np.arange(outputs.shape[1])
    return log_softmax(outputs.astype(np.float64), axis=1), is_right
