"""From a model's outputs to its scores."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tfbert._contracts.task import Task
from tfbert._data.batching.tokenized_split import TokenizedSplit

if TYPE_CHECKING:
    from tfbert._engine.prediction.predictor import Predictor

LossSum = tuple[float, float]  # a loss, and the number to divide it by


def loss_sum(
    task: Task, predictor: "Predictor", split: TokenizedSplit, outputs: np.ndarray
) -> LossSum:
    if task.scores.computes_loss:
        return 0.0, len(split)
    return predictor.summed_loss(split, outputs, task.labels)


def scores_from(
    task: Task, split: TokenizedSplit, outputs: np.ndarray, loss: LossSum
) -> dict[str, Any]:
    total, divisor = loss
    mean = total / divisor if divisor else float("nan")
    scores = task.scores.compute(outputs, split.targets)
    return {"rows": len(split), "loss": mean, **task.scores.from_loss(mean), **scores}
