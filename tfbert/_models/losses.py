"""A loss as a sum and a count, and the cross-entropy that several tasks share."""

from typing import NamedTuple

import numpy as np
from keras import ops

from tfbert._models import Tensor

ClassWeights = np.ndarray | None


class RowLosses(NamedTuple):
    """The loss of each row of logits, and how much the row counts in their mean."""

    losses: Tensor
    counts: Tensor = 1.0


class SummedLoss(NamedTuple):
    """The caller divides once, so that uneven batches weigh correctly."""

    total: Tensor
    divisor: Tensor


def cross_entropy(logits: Tensor, targets: Tensor, class_weights: ClassWeights) -> RowLosses:
    is_target = ops.one_hot(targets, logits.shape[-1], dtype="float32")
    counts = 1.0 if class_weights is None else ops.sum(is_target * class_weights, axis=-1)
    return RowLosses(-counts * ops.sum(is_target * ops.log_softmax(logits), axis=-1), counts)


def sum_losses(rows: RowLosses, is_counted: Tensor) -> SummedLoss:
    total = ops.sum(ops.where(is_counted, rows.losses, 0.0))
    return SummedLoss(total, ops.sum(ops.cast(is_counted, "float32") * rows.counts))
