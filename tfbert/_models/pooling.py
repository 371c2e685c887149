"""From the hidden states of a flat axis of T tokens to one for each of B slots."""

from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._models import Tensor
from tfbert._models.kernels import MASKED_SCORE
from tfbert._models.slots import token_slots

LEAST_SQUARED_LENGTH = 1e-24  # as in PyTorch


def own_tokens(batch: Batch) -> Tensor:
    """Return a mask, [B, T], of the tokens of the text that each slot starts at."""
    slots = token_slots(batch)
    return ops.equal(ops.expand_dims(ops.take(slots, batch.starts), 1), ops.expand_dims(slots, 0))


def weighted_means(values: Tensor, weights: Tensor) -> Tensor:
    """Return a mean of the rows of `values` for each row of `weights`, which may be a mask."""
    weights = ops.cast(weights, "float32")
    return ops.matmul(weights, values) / ops.maximum(ops.sum(weights, axis=1, keepdims=True), 1.0)


def pooled(hidden: Tensor, batch: Batch, pooling: str, skipped_tokens: int) -> Tensor:
    """Pool as sentence-transformers does, without each text's first `skipped_tokens`."""
    is_own = own_tokens(batch)
    if skipped_tokens:
        is_own = ops.logical_and(is_own, ops.expand_dims(batch.positions >= skipped_tokens, 0))
    if pooling == "mean":
        return weighted_means(hidden, is_own)
    if pooling == "max":
        own_states = ops.where(ops.expand_dims(is_own, 2), ops.expand_dims(hidden, 0), MASKED_SCORE)
        return ops.max(own_states, axis=1)
    shares = ops.cast(is_own, "float32")
    counts = ops.sum(shares, axis=1)
    if pooling == "mean_sqrt_len_tokens":
        return weighted_means(hidden, is_own) * ops.expand_dims(ops.sqrt(counts), 1)
    if pooling == "weightedmean":
        return weighted_means(hidden, shares * ops.cast(batch.positions + 1, "float32"))
    firsts = batch.starts + skipped_tokens
    if pooling == "cls":
        return ops.take(hidden, firsts, axis=0)
    return ops.take(hidden, firsts + ops.maximum(ops.cast(counts, "int32") - 1, 0), axis=0)


def unit_length(vectors: Tensor) -> Tensor:
    squares = ops.sum(ops.square(vectors), axis=-1, keepdims=True)
    return vectors * ops.rsqrt(ops.maximum(squares, LEAST_SQUARED_LENGTH))
