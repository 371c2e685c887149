"""transformers' losses, by its name for each problem."""

import numpy as np
from keras import ops

from tfbert._data.batching.batch import FILLER, Batch
from tfbert._models import Tensor

# Each returns its examples' losses, and how much each example counts in their mean.
Weights = np.ndarray | None


def _cross_entropy(logits: Tensor, targets: Tensor, weights: Weights) -> tuple[Tensor, Tensor]:
    chosen = ops.one_hot(targets, logits.shape[-1], dtype="float32")
    counts = 1.0 if weights is None else ops.sum(chosen * weights, axis=-1)
    return -counts * ops.sum(chosen * ops.log_softmax(logits), axis=-1), counts


def _binary_cross_entropy(
    logits: Tensor, targets: Tensor, weights: Weights
) -> tuple[Tensor, Tensor]:
    losses = ops.binary_crossentropy(ops.cast(targets, "float32"), logits, from_logits=True)
    if weights is not None:  # PyTorch's pos_weight
        losses *= ops.where(targets, weights, 1.0)
    return ops.mean(losses, axis=-1), 1.0


def _squared_error(logits: Tensor, targets: Tensor, weights: Weights) -> tuple[Tensor, Tensor]:
    return ops.mean(ops.square(logits - targets), axis=-1), 1.0


_LOSSES = {
    "single_label_classification": _cross_entropy,
    "multi_label_classification": _binary_cross_entropy,
    "regression": _squared_error,
    "token_classification": _cross_entropy,
    "generation": _cross_entropy,
}


def counted(head: str, batch: Batch, targets: Tensor) -> Tensor:
    """Which rows of the logits the loss counts. A text in several windows counts once."""
    if head != "text":
        return targets >= 0
    real = batch.examples != FILLER
    return real & (batch.windows == 0) if batch.has_windows else real


def summed_loss(
    problem: str, logits: Tensor, targets: Tensor, real: Tensor, class_weights: Weights = None
) -> tuple[Tensor, Tensor]:
    """Return the sum of the `real` examples' losses, and what to divide it by."""
    losses, counts = _LOSSES[problem](logits, targets, class_weights)
    return ops.sum(ops.where(real, losses, 0.0)), ops.sum(ops.cast(real, "float32") * counts)
