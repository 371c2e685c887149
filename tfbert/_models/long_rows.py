"""Self-attention that never holds all the scores of a long row.

R rows of L tokens; H heads of width E.
"""

import math

import numpy as np
from keras import ops

from tfbert._data.batching.batch import FILLER
from tfbert._data.batching.rows import (
    QUERIES_AT_ONCE,
    uses_banded_attention,
    uses_chunked_attention,
)
from tfbert._families.architecture import Attention
from tfbert._models import Tensor
from tfbert._models.attention import RowGroup, attend
from tfbert._models.positions import offsets

_BEYOND_THE_ROW = FILLER - 1  # a sequence id that no token has, not even padding


def self_attention(
    group: RowGroup, attention: Attention, site: Tensor, window: int | None, bias: Tensor | None
) -> Tensor:
    """Return each token's context, [R * L, H * E]. It sees `window` tokens to each side, or all."""
    length = group.sequence_ids.shape[1]  # None in an export, which takes any length
    if length is not None and bias is None:
        if window and uses_banded_attention(length, window):
            return _in_a_band(group, attention, site, window)
        # Training would keep every chunk's weights for the gradients anyway.
        is_predicting = group.dropout_seeds is None
        if window is None and is_predicting and uses_chunked_attention(length):
            return _in_chunks(group, attention, site)
    is_near = None if window is None else ops.abs(offsets(group.sequence_ids)) <= window
    return attend(group, group, attention, site, is_near, bias)


def _in_a_band(group: RowGroup, attention: Attention, site: Tensor, window: int) -> Tensor:
    """Cut the rows into blocks of `window` queries, each with the keys that it may reach."""
    length = group.sequence_ids.shape[1]
    blocks = math.ceil(length / window)

    def cut(values: Tensor, axis: int, neighbours: int, fill: int = 0) -> Tensor:
        """Make a row of each block of the token axis, with its `neighbours` on both sides."""
        margin = neighbours * window
        padding = [(0, 0)] * len(values.shape)
        padding[axis] = (margin, blocks * window - length + margin)
        padded = ops.pad(values, padding, constant_values=fill)
        before, after = values.shape[1:axis], values.shape[axis + 1 :]
        by_block = ops.reshape(padded, (-1, *before, blocks + 2 * neighbours, window, *after))
        by_block = ops.moveaxis(by_block, axis, 1)
        shifted = [by_block[:, shift : shift + blocks] for shift in range(2 * neighbours + 1)]
        joined = ops.concatenate(shifted, axis=axis + 1)
        return ops.reshape(joined, (-1, *joined.shape[2:]))

    def in_blocks(projections: list[Tensor], neighbours: int) -> RowGroup:
        seeds = group.dropout_seeds
        return RowGroup(
            cut(group.sequence_ids, 1, neighbours, _BEYOND_THE_ROW),
            None if seeds is None else cut(seeds, 1, neighbours),
            [cut(projection, 2, neighbours) for projection in projections],
        )

    queries = in_blocks(group.projections[:1], neighbours=0)
    keys = in_blocks(group.projections[1:], neighbours=1)
    distances = np.arange(-window, 2 * window) - np.arange(window)[:, None]
    context = attend(queries, keys, attention, site, np.abs(distances) <= window)
    by_row = ops.reshape(context, (-1, blocks * window, attention.width))
    return ops.reshape(by_row[:, :length], (-1, attention.width))


def _in_chunks(group: RowGroup, attention: Attention, site: Tensor) -> Tensor:
    """Attend with a few queries at a time, in a loop that the compiler cannot run side by side."""
    length = group.sequence_ids.shape[1]
    chunks = math.ceil(length / QUERIES_AT_ONCE)
    padding = chunks * QUERIES_AT_ONCE - length
    ids = ops.pad(group.sequence_ids, [(0, 0), (0, padding)], constant_values=_BEYOND_THE_ROW)
    query = ops.pad(group.projections[0], [(0, 0), (0, 0), (0, padding), (0, 0)])
    ids = ops.reshape(ids, (-1, chunks, QUERIES_AT_ONCE))
    heads = attention.num_heads
    query = ops.reshape(query, (-1, heads, chunks, QUERIES_AT_ONCE, attention.head_width))

    def of_chunk(chunk: tuple[Tensor, Tensor]) -> Tensor:
        own_ids, own_query = chunk
        context = attend(RowGroup(own_ids, None, [own_query]), group, attention, site)
        return ops.reshape(context, (-1, QUERIES_AT_ONCE, attention.width))

    by_chunk = ops.map(of_chunk, (ops.moveaxis(ids, 1, 0), ops.moveaxis(query, 2, 0)))
    by_row = ops.reshape(ops.swapaxes(by_chunk, 0, 1), (-1, length + padding, attention.width))
    return ops.reshape(by_row[:, :length], (-1, attention.width))
