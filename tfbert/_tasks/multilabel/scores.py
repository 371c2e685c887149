"""ROC AUC and F1 over the labels, and the thresholds that give the best F1."""

from typing import Any

import numpy as np

from tfbert._contracts.scores import Metric, Scores, no_better_than
from tfbert._contracts.thresholds import Aim, Tuned, best_threshold
from tfbert._reports.mistake_sections import (
    LabelCounts,
    Scored,
    calibration,
    calibration_error,
    confident_mistakes,
    most_confident,
    precision_recall_curves,
    scores_per_label,
)
from tfbert._reports.page import Element
from tfbert._tasks.multilabel.labels import LabelSets
from tfbert._tasks.per_label import per_label, with_average_precision

_USEFUL_ROC_AUC = 0.55


class MultilabelScores(Scores[LabelSets]):
    metrics = (Metric("roc_auc"), Metric("macro_f1"), Metric("micro_f1"))

    @property
    def can_tune_thresholds(self) -> bool:
        return True

    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        areas = dict(zip(self.labels.names, _roc_aucs(outputs, targets), strict=True))
        defined = [area for area in areas.values() if area is not None]
        correct, predicted, actual = self._counts(outputs, targets)
        f1s = 2 * correct / np.maximum(predicted + actual, 1)
        scores: dict[str, Any] = {
            "roc_auc": float(np.mean(defined)) if defined else float("nan"),
            "macro_f1": float(np.mean(f1s)),
            "micro_f1": float(2 * correct.sum() / max(predicted.sum() + actual.sum(), 1)),
        }
        if len(defined) < len(areas):
            scores["roc_auc_leaves_out"] = [name for name in areas if areas[name] is None]
        if self.labels.thresholds:
            scores["thresholds"] = "tuned"
        return scores

    def details(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        scores = per_label(self.labels.names, self._counts(outputs, targets))
        details = with_average_precision(scores, outputs, targets, self.labels.thresholds)
        probabilities = self.labels.scores_of(outputs).ravel()
        return details | {"calibration_error": calibration_error(probabilities, targets.ravel())}

    def tuned_thresholds(self, outputs: np.ndarray, targets: np.ndarray, aim: Aim) -> Tuned:
        found = [best_threshold(*own, aim) for own in zip(outputs.T, targets.T, strict=True)]
        named = zip(self.labels.names, found, strict=True)
        unreached = [name for name, (_, is_reached) in named if not is_reached]
        return Tuned(tuple(threshold for threshold, _ in found), unreached)

    def _counts(self, outputs: np.ndarray, targets: np.ndarray) -> LabelCounts:
        predicted = self.labels.predicted(outputs)
        return LabelCounts(
            correct=(predicted & targets).sum(axis=0),
            predicted=predicted.sum(axis=0),
            actual=targets.sum(axis=0),
        )

    def against_guessing(
        self, outputs: np.ndarray, targets: np.ndarray, training_targets: np.ndarray
    ) -> str | None:
        ours = np.mean(self.labels.predicted(outputs) == targets)
        guessed = np.mean((targets.mean(axis=0) > 0.5) == targets)
        if ours > guessed:
            return None
        # Tuning gives up accuracy for F1, so then only the ranking can show a failure.
        if self.labels.thresholds and self.compute(outputs, targets)["roc_auc"] > _USEFUL_ROC_AUC:
            return None
        return no_better_than("each label's majority class", "accuracy", ours, guessed)

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> dict[str, float]:
        thresholds = self.labels.logit_thresholds
        is_same = ((outputs > thresholds) == (reference > thresholds)).all(axis=1)
        return {"agreement": float(np.mean(is_same))}

    def report(self, scored: Scored) -> list[Element]:
        from scipy.special import expit

        targets = scored.targets
        thresholds = self.labels.logit_thresholds
        predicted = scored.outputs > thresholds
        probabilities = expit(scored.outputs)
        counts = self._counts(scored.outputs, targets)
        areas = _roc_aucs(scored.outputs, targets)
        more_columns = {
            "roc_auc": ["none" if area is None else f"{area:.3f}" for area in areas],
            "threshold": [f"{threshold:.3g}" for threshold in expit(thresholds)],
            "found": counts.correct,
            "missed": counts.actual - counts.correct,
            "false alarms": counts.predicted - counts.correct,
            "rightly off": (~predicted & ~targets).sum(axis=0),
        }
        is_wrong = predicted != targets
        margins = np.where(is_wrong, np.abs(scored.outputs - thresholds), -1)
        mistakes = []
        worst = most_confident(is_wrong.any(axis=1), margins.max(axis=1))
        for example, text in zip(worst, scored.highlighted(worst), strict=True):
            label = margins[example].argmax()
            kind = "missed" if targets[example, label] else "wrongly"
            truth = ", ".join(self.labels.spelled(targets[example])) or "none"
            probability = f"{probabilities[example, label]:.3f}"
            mistakes.append([text, truth, f"{kind} {self.labels.names[label]}", probability])
        return [
            *scores_per_label(self.labels.names, counts, more_columns),
            *precision_recall_curves(self.labels.names, scored.outputs, targets, counts),
            *calibration(probabilities.ravel(), targets.ravel(), "probability of a label"),
            *confident_mistakes(["text", "labels", "worst mistake", "its probability"], mistakes),
        ]


def _varies(truth: np.ndarray) -> bool:
    return bool(0 < truth.sum() < len(truth))


def _roc_aucs(logits: np.ndarray, targets: np.ndarray) -> list[float | None]:
    """Return each label's ROC AUC, or None for a label that is always on or always off."""
    from sklearn.metrics import roc_auc_score

    by_label = zip(targets.T, logits.T, strict=True)
    return [roc_auc_score(truth, own) if _varies(truth) else None for truth, own in by_label]
