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
    calibration_error,
    confident_mistakes,
    confusion_matrix,
    most_confident,
    precision_recall_curves,
    scores_per_label,
)
from tfbert._reports.page import Element, Grid, Heading, Plot, Text, legend
from tfbert._tasks.classification.labels import ClassLabels
from tfbert._tasks.confidence import accuracy_by_coverage
from tfbert._tasks.per_label import per_label, with_average_precision

_MOST_POINTS = 500
_COVERAGES_SHOWN = (0.25, 0.5, 0.7, 0.8, 0.9, 1.0)


class ClassScores(Scores[ClassLabels]):
    metrics = (Metric("accuracy"), Metric("macro_f1"), Metric("mcc"))

    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        from sklearn import metrics

        predicted = self.labels.predicted(outputs)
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
        details = with_average_precision(
            scores, *_one_against_rest(outputs, targets), self.labels.thresholds
        )
        confidence, is_right = self.confidence(outputs, targets)
        details["calibration_error"] = calibration_error(confidence, is_right)
        cut = self.labels.min_confidence
        if cut is not None:
            answered = is_right[confidence >= cut]
            details["min_confidence"] = cut
            details["coverage"] = len(answered) / len(targets)
            details["covered_accuracy"] = float(answered.mean()) if answered.size else float("nan")
        return details

    def confidence(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.labels.confidence(outputs), self.labels.predicted(outputs) == targets

    def tuned_thresholds(self, outputs: np.ndarray, targets: np.ndarray, aim: Aim) -> Tuned:
        log_odds = outputs[:, aim.positive] - outputs[:, 1 - aim.positive]
        threshold, is_reached = best_threshold(log_odds, targets == aim.positive, aim)
        unreached = [] if is_reached else [self.labels.names[aim.positive]]
        never_chosen = (0.5,) * (len(self.labels) - 2)  # classes that only the data has
        return Tuned(of_two_classes(threshold, aim.positive) + never_chosen, unreached)

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> dict[str, float]:
        is_same = self.labels.predicted(outputs) == self.labels.predicted(reference)
        return {"agreement": float(np.mean(is_same))}

    def _counts(self, outputs: np.ndarray, targets: np.ndarray) -> LabelCounts:
        predicted = self.labels.predicted(outputs)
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
        predicted = self.labels.predicted(scored.outputs)
        confidence, is_right = self.confidence(scored.outputs, targets)
        counts = self._counts(scored.outputs, targets)
        worst = most_confident(~is_right, confidence)
        mistakes = [
            [text, names[targets[i]], names[predicted[i]], f"{confidence[i]:.3f}"]
            for i, text in zip(worst, scored.highlighted(worst), strict=True)
        ]
        return [
            *scores_per_label(names, counts),
            *precision_recall_curves(names, *_one_against_rest(scored.outputs, targets), counts),
            confusion_matrix(names, targets, predicted),
            *calibration(confidence, is_right, "probability of the chosen label"),
            *_coverage(confidence, is_right, self.labels.min_confidence),
            *confident_mistakes(["text", "label", "predicted", "probability"], mistakes),
        ]


def _one_against_rest(outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's log-probability and whether it is right, both [rows, classes]."""
    from scipy.special import log_softmax

    is_right = targets[:, None] == np.arange(outputs.shape[1])
    return log_softmax(outputs.astype(np.float64), axis=1), is_right


def _coverage(confidence: np.ndarray, is_right: np.ndarray, cut: float | None) -> list[Element]:
    cuts, answered, right = accuracy_by_coverage(confidence, is_right)
    coverage = answered / len(confidence)
    accuracy = right / answered

    def draw(axes: Any) -> None:
        some = np.unique(np.linspace(0, len(cuts) - 1, _MOST_POINTS).astype(int))
        axes.plot(coverage[some], accuracy[some], label="any minimum confidence")
        if cut is not None and (confidence >= cut).any():
            is_answered = confidence >= cut
            point = (is_answered.mean(), is_right[is_answered].mean())
            axes.plot(*point, "o", label=f"at {cut:.3g}", clip_on=False)
        axes.set(xlabel="share of rows answered", ylabel="accuracy on those", xlim=(0, 1.01))
        legend(axes)

    places = np.unique(np.searchsorted(coverage, _COVERAGES_SHOWN))
    rows = [[f"{cuts[i]:.3f}", f"{coverage[i]:.1%}", f"{accuracy[i]:.1%}"] for i in places]
    return [
        Heading("Abstaining"),
        Text("The model can answer only the rows that it is surest of, and leave you the rest."),
        Plot("Accuracy against coverage", draw),
        Grid(["minimum confidence", "rows answered", "accuracy on those"], rows),
    ]
