"""The three ways in which a model knows its tokens' order: learned, relative and rotary.

T tokens; Q queries and K keys in a row; H heads of width E.
"""

import numpy as np
from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._families.architecture import (
    Architecture,
    Attention,
    LearnedPositions,
    RelativePositions,
)
from tfbert._models import Tensor
from tfbert._models.layers import BuiltLayer


def position_rows(batch: Batch, positions: LearnedPositions) -> Tensor:
    """Return each token's row in the table of learned positions."""
    if positions.padding_id is None:
        return batch.positions + positions.first_row if positions.first_row else batch.positions
    # As in RoBERTa, a pad token is not counted, even one that is spelled out in the text.
    is_counted = ops.cast(ops.not_equal(batch.token_ids, positions.padding_id), "int32")
    totals = ops.cumsum(is_counted)
    sequence_starts = ops.arange(ops.shape(is_counted)[0], dtype="int32") - batch.positions
    counted_before = ops.take(totals - is_counted, sequence_starts)
    return (totals - counted_before) * is_counted + positions.padding_id


def offsets(sequence_ids: Tensor) -> Tensor:
    """Return how far each key lies after its query, [Q, K].

    An example lies in one piece, so every row of a group has the same offsets.
    """
    columns = ops.arange(ops.shape(sequence_ids)[1], dtype="int32")
    return ops.expand_dims(columns, 0) - ops.expand_dims(columns, 1)


class RelativeBias(BuiltLayer):
    """A bias on attention by distance, which all the layers of a stack share."""

    def __init__(
        self, name: str, positions: RelativePositions, num_heads: int, is_bidirectional: bool
    ) -> None:
        super().__init__(name)
        self.max_distance = positions.max_distance
        self.buckets = offset_buckets(positions, is_bidirectional)
        self.bias = self.weight("bias", positions.buckets, num_heads)

    def at(self, offsets: Tensor) -> Tensor:
        """Return the bias of each offset, with a last axis for the heads."""
        limit = self.max_distance
        by_offset = ops.take(self.bias, self.buckets, axis=0)
        return ops.take(by_offset, ops.minimum(ops.maximum(offsets, -limit), limit) + limit, axis=0)

    def call(self, sequence_ids: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Return a bias of [H, Q, K] for each group of rows."""
        return tuple(ops.transpose(self.at(offsets(group)), (2, 0, 1)) for group in sequence_ids)


def offset_buckets(positions: RelativePositions, is_bidirectional: bool) -> np.ndarray:
    """Return the bucket of each offset from -max_distance to max_distance.

    Half of a direction's buckets hold one distance each. The others grow logarithmically.
    """
    offset = np.arange(-positions.max_distance, positions.max_distance + 1)
    if is_bidirectional:
        count = positions.buckets // 2
        distance = np.abs(offset)
        first_bucket = np.where(offset > 0, count, 0)
    else:
        count = positions.buckets
        distance = np.maximum(-offset, 0)
        first_bucket = np.zeros_like(offset)
    exact = count // 2
    # In float32, as transformers has it, since some distances lie exactly on a boundary.
    ratios = np.maximum(distance, 1).astype(np.float32) / np.float32(exact)
    logs = np.log(ratios, dtype=np.float64).astype(np.float32)
    fractions = logs / np.float32(np.log(positions.max_distance / exact))
    shared = np.minimum(exact + (fractions * np.float32(count - exact)).astype(int), count - 1)
    return (first_bucket + np.where(distance < exact, distance, shared)).astype(np.int32)


def rotary_frequencies(architecture: Architecture, layer: int) -> np.ndarray | None:
    """Return the angle by which one position turns each pair of a head's features, if any does."""
    rotary = architecture.positions.rotary
    if rotary is None:
        return None
    head_width = architecture.attention.head_width
    exponents = np.arange(0, head_width, 2, dtype=np.float32) / head_width
    return np.float32(1) / np.float32(rotary.bases[layer]) ** exponents / np.float32(rotary.stretch)


def rotate(values: Tensor, angles: Tensor) -> Tensor:
    """Rotate each feature of a head's first half with its partner in the second half."""
    first, second = ops.split(values, 2, axis=-1)
    cos = ops.cos(angles)
    sin = ops.sin(angles)
    return ops.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def with_rotary_positions(
    qkv: Tensor, positions: Tensor, frequencies: np.ndarray, attention: Attention
) -> Tensor:
    """Rotate the queries and keys in `qkv`, which is [T, 3 * H * E]."""
    angles = ops.reshape(ops.cast(positions, "float32"), (-1, 1, 1)) * frequencies
    queries_and_keys, values = ops.split(qkv, [2 * attention.width], axis=1)
    by_head = ops.reshape(queries_and_keys, (-1, 2 * attention.num_heads, attention.head_width))
    rotated = ops.reshape(rotate(by_head, angles), (-1, 2 * attention.width))
    return ops.concatenate([rotated, values], axis=1)
