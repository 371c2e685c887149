"""From the hidden states of a flat axis of T tokens to one for each of B slots."""

from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._models import Tensor
from tfbert._models.positions import token_slots


def own_tokens(batch: Batch) -> Tensor:
    """Return a mask, [B, T], of the tokens of the text that each slot starts at."""
    slots = token_slots(batch)
    return ops.equal(ops.expand_dims(ops.take(slots, batch.starts), 1), ops.expand_dims(slots, 0))


def weighted_means(values: Tensor, weights: Tensor) -> Tensor:
    """Return a mean of the rows of `values` for each row of `weights`, which may be a mask."""
    weights = ops.cast(weights, "float32")
    return ops.matmul(weights, values) / ops.maximum(ops.sum(weights, axis=1, keepdims=True), 1.0)
