"""A loss as a sum and a count, and the cross-entropy that several tasks share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from keras import ops

from tfbert._base.errors import TfbertError
from tfbert._models import Tensor

ClassWeights = np.ndarray | None


class LossOptions(NamedTuple):
    """What training changes in a task's loss. Scores use none of it."""

    class_weights: ClassWeights = None
    label_smoothing: float = 0.0
    custom: Callable[[Tensor, Tensor], Tensor] | None = None  # of targets and logits


PLAIN_LOSS = LossOptions()


class RowLosses(NamedTuple):
    """The loss of each row of logits, and how much the row counts in their mean."""

    losses: Tensor
    counts: Tensor = 1.0


class SummedLoss(NamedTuple):
    """The caller divides once, so that uneven batches weigh correctly."""

    total: Tensor
    divisor: Tensor


def cross_entropy(logits: Tensor, targets: Tensor, class_weights: ClassWeights) -> RowLosses:
    """`targets` are classes, or a row of probabilities each."""
    if len(targets.shape) == 2:
        weighted = targets if class_weights is None else targets * class_weights
        return RowLosses(-ops.sum(weighted * ops.log_softmax(logits), axis=-1))
    is_target = ops.one_hot(targets, logits.shape[-1], dtype="float32")
    counts = 1.0 if class_weights is None else ops.sum(is_target * class_weights, axis=-1)
    return RowLosses(-counts * ops.sum(is_target * ops.log_softmax(logits), axis=-1), counts)


def custom_losses(custom: Callable[..., Tensor], logits: Tensor, targets: Tensor) -> RowLosses:
    if targets.dtype == "bool":
        targets = ops.cast(targets, "float32")
    elif len(targets.shape) == 1:  # a row that is not counted may have a negative class
        targets = ops.maximum(targets, 0)
    # One of Keras's loss objects would take the mean, filler included.
    losses = getattr(custom, "call", custom)(targets, logits)
    if not losses.shape or losses.shape[0] != logits.shape[0]:
        raise TfbertError("the loss must give a value for each row of logits. Remove its mean.")
    return RowLosses(ops.mean(ops.reshape(losses, (logits.shape[0], -1)), axis=1))


def sum_losses(rows: RowLosses, is_counted: Tensor) -> SummedLoss:
    total = ops.sum(ops.where(is_counted, rows.losses, 0.0))
    return SummedLoss(total, ops.sum(ops.cast(is_counted, "float32") * rows.counts))


def mean_of(total: Tensor, divisor: Tensor) -> Tensor:
    """A step in which nothing counts, as when all its weights are 0, has a loss of 0."""
    return total / ops.where(divisor > 0, ops.cast(divisor, "float32"), 1.0)
