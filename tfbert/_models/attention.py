"""Attention on a flat token axis, which it sees as groups of rows.

T tokens; R rows, of Q queries and K keys; H heads of width E.
"""

from collections.abc import Iterator
from typing import NamedTuple

from keras import ops

from tfbert._families.architecture import Attention
from tfbert._kernels.calls import Dropout, Heads, Sequences
from tfbert._models import Tensor
from tfbert._models.dropout import kept_attention_weights
from tfbert._models.kernels import current_kernels


class RowGroup(NamedTuple):
    """Rows of one width. Each holds one example or several."""

    sequence_ids: Tensor  # [R, Q]
    dropout_seeds: Tensor | None  # [R, Q]
    projections: list[Tensor]  # [R, H, Q, E] each: queries, keys and values, or some of them


def row_groups(
    flat: Tensor,
    sequence_ids: tuple[Tensor, ...],
    dropout_seeds: Tensor | None,
    attention: Attention,
) -> Iterator[RowGroup]:
    """Cut `flat`, which is [T, projections * H * E], into the groups that `sequence_ids` give."""
    count = flat.shape[-1] // attention.width
    start = 0
    for group in sequence_ids:
        rows, width = ops.shape(group)
        end = start + rows * width
        shape = (rows, width, count, attention.num_heads, attention.head_width)
        projections = ops.transpose(ops.reshape(flat[start:end], shape), (2, 0, 3, 1, 4))
        seeds = None
        if dropout_seeds is not None:
            seeds = ops.reshape(dropout_seeds[start:end], (rows, width))
        yield RowGroup(group, seeds, ops.unstack(projections, count))
        start = end


def attend(
    queries: RowGroup,
    keys: RowGroup,
    attention: Attention,
    dropout_site: Tensor,
    allowed: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """Return each query's context, [R * Q, H * E]. `allowed` is [Q, K], and `bias` [H, Q, K].

    A bias may also have a first axis for the rows.
    """
    kernels = current_kernels()
    query = queries.projections[0]
    key, value = keys.projections[-2:]
    if attention.is_scaled:
        query = query * attention.scale
    scores = ops.cast(kernels.matmul(query, key, transposed=True), "float32")
    visible = same_sequence(queries, keys)
    if allowed is not None:
        visible = ops.logical_and(visible, allowed)
    if bias is not None:
        scores = scores + bias
    weights = kernels.softmax(scores, ops.expand_dims(visible, 1))
    rate = attention.dropout
    if queries.dropout_seeds is not None and rate:
        kept = kept_attention_weights(queries.dropout_seeds, keys.dropout_seeds, rate, dropout_site)
        weights = ops.where(kept, weights * (1 / (1 - rate)), 0.0)
    context = kernels.matmul(ops.cast(weights, value.dtype), value)
    return ops.reshape(ops.transpose(context, (0, 2, 1, 3)), (-1, attention.width))


def attend_flat(
    queries: Tensor,
    keys_values: Tensor | None,
    sequences: Sequences,
    attention: Attention,
    dropout_site: Tensor,
    query_seeds: Tensor | None,
    key_seeds: Tensor | None,
) -> Tensor:
    """Like `attend`, with no rows and no mask. Without `keys_values`, `queries` has all three."""
    scale = attention.scale if attention.is_scaled else 1.0
    heads = Heads(attention.num_heads, attention.head_width, scale)
    dropout = None
    if query_seeds is not None and attention.dropout:
        dropout = Dropout(attention.dropout, dropout_site, query_seeds, key_seeds)
    return current_kernels().flat_attention(queries, keys_values, sequences, heads, dropout)


def same_sequence(queries: RowGroup, keys: RowGroup) -> Tensor:
    """Return a mask, [R, Q, K]: a token sees its own example, and padding sees padding."""
    # LiteRT cannot convert `sequence_ids[:, None]`.
    return ops.equal(
        ops.expand_dims(queries.sequence_ids, 2), ops.expand_dims(keys.sequence_ids, 1)
    )
