"""transformers' losses, by its name for each problem."""

from keras import ops

from tfbert._models import Tensor


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    chosen = ops.one_hot(targets, logits.shape[-1], dtype="float32")
    return -ops.sum(chosen * ops.log_softmax(logits), axis=-1)


def _binary_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    losses = ops.binary_crossentropy(ops.cast(targets, "float32"), logits, from_logits=True)
    return ops.mean(losses, axis=-1)


def _squared_error(logits: Tensor, targets: Tensor) -> Tensor:
    return ops.mean(ops.square(logits - targets), axis=-1)


_LOSSES = {
    "single_label_classification": _cross_entropy,
    "multi_label_classification": _binary_cross_entropy,
    "regression": _squared_error,
}


def summed_loss(
    problem: str, logits: Tensor, targets: Tensor, real: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the sum of the `real` examples' losses, and their number."""
    losses = ops.where(real, _LOSSES[problem](logits, targets), 0.0)
    return ops.sum(losses), ops.sum(ops.cast(real, "float32"))
