"""How good a model's outputs are: the metrics, and the task's section of a run's report."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from tfbert._base.options import option
from tfbert._contracts.labels import Labels
from tfbert._contracts.thresholds import Aim, Tuned
from tfbert._reports.mistake_sections import Scored
from tfbert._reports.page import Element

OwnLabels = TypeVar("OwnLabels", bound=Labels)


@dataclass(frozen=True)
class Metric:
    name: str
    is_lower_better: bool = False
    scale: float = 1.0  # 100 for one that is given as a percentage

    def is_better(self, score: float, than: float) -> bool:
        """An undefined score is worse than any other."""
        if np.isnan(than):
            return not np.isnan(score)
        return score < than if self.is_lower_better else score > than


LOSS = Metric("loss", is_lower_better=True)


class Scores(ABC, Generic[OwnLabels]):
    metrics: ClassVar[tuple[Metric, ...]]  # the first is the default
    computes_loss: ClassVar[bool] = False  # whether `compute` gives it, in the network's place

    def __init__(self, labels: OwnLabels) -> None:
        self.labels = labels

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return tuple(metric.name for metric in cls.metrics)

    @classmethod
    def with_loss(cls) -> tuple[Metric, ...]:
        return (*cls.metrics, LOSS)

    @abstractmethod
    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        """Return every metric, and any notes on them."""

    @property
    def can_tune_thresholds(self) -> bool:
        return False

    def details(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        """Return the scores that are too many, or too slow, to give after every epoch."""
        return {}

    @abstractmethod
    def against_guessing(
        self, outputs: np.ndarray, targets: np.ndarray, training_targets: np.ndarray
    ) -> str | None:
        """Return a warning if ignoring the text does as well as the model."""

    @abstractmethod
    def report(self, scored: Scored) -> list[Element]:
        """Return the part of report.html that shows where the model goes wrong."""

    def agreement(self, outputs: np.ndarray, reference: np.ndarray) -> dict[str, float]:
        """Return how closely the outputs of an inexact model give the results of its source."""
        is_same = outputs.argmax(axis=1) == reference.argmax(axis=1)
        return {"agreement": float(np.mean(is_same))}

    def logit_agreement(self, logits: np.ndarray, reference: np.ndarray) -> dict[str, float]:
        """Like `agreement`, for an export's logits where the outputs are not those."""
        return self.agreement(logits, reference)

    def confidence(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's confidence, and whether it is right. Only for exclusive labels."""
        raise NotImplementedError

    def from_loss(self, loss: float) -> dict[str, float]:
        """Return the metrics that follow from the mean loss."""
        return {}

    def tuned_thresholds(self, outputs: np.ndarray, targets: np.ndarray, aim: Aim) -> Tuned:
        """Return the best threshold for each label. Only for `can_tune_thresholds`."""
        raise NotImplementedError


def no_better_than(baseline: str, metric: str, ours: float, guessed: float) -> str:
    return (
        f"the model does no better than {baseline}: its {metric} is {ours:.4g} against "
        f"{guessed:.4g}. Check the labels, train for longer, or change {option('learning_rate')}."
    )


def describe_scores(scores: dict[str, Any]) -> str:
    numbers = {name: value for name, value in scores.items() if type(value) is float}
    return "  ".join(f"{name} {value:.4f}" for name, value in numbers.items())
