"""Attention on a flat token axis, which it sees as groups of rows.

R rows, of Q queries and K keys; H heads of width E.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from keras import ops

from tfbert._families.family import Architecture, Decoder
from tfbert._models import Tensor
from tfbert._models.arithmetic import arithmetic
from tfbert._models.dropout import kept_links


class Rows(NamedTuple):
    """One group."""

    sequence_ids: Tensor  # [R, Q]
    keys: Tensor | None  # [R, Q], for dropout
    parts: list[Tensor]  # [R, H, Q, E] each: queries, keys or values


def in_rows(
    flat: Tensor, groups: tuple[Tensor, ...], keys: Tensor | None, settings: Architecture
) -> Iterator[Rows]:
    """`flat` is [T, parts * H * E]."""
    heads, start = (settings.num_heads, settings.head_width), 0
    count = flat.shape[-1] // (heads[0] * heads[1])
    for sequence_ids in groups:
        rows, width = ops.shape(sequence_ids)
        span = slice(start, start := start + rows * width)
        parts = ops.transpose(
            ops.reshape(flat[span], (rows, width, count, *heads)), (2, 0, 3, 1, 4)
        )
        own = None if keys is None else ops.reshape(keys[span], (rows, width))
        yield Rows(sequence_ids, own, ops.unstack(parts, count))


def attend(
    asking: Rows, asked: Rows, allowed: Tensor, bias: Tensor, settings: Architecture, site: str
) -> Tensor:
    """[R * Q, H * E]. `allowed` is [Q, K] and `bias` [H, Q, K], or None."""
    query, (key, value), math = asking.parts[0], asked.parts[-2:], arithmetic()
    query = query if settings.decoder else query * settings.head_width**-0.5
    scores, seen = ops.cast(math.product(query, key, True), "float32"), visible(asking, asked)
    seen = seen if allowed is None else ops.logical_and(seen, allowed)
    weights = math.softmax(scores if bias is None else scores + bias, ops.expand_dims(seen, 1))
    if asking.keys is not None and (rate := settings.attention_dropout):
        kept = kept_links(asking.keys, asked.keys, settings.num_heads, rate, site)
        weights = ops.where(kept, weights * (1 / (1 - rate)), 0.0)
    context = math.product(ops.cast(weights, value.dtype), value)
    inner = settings.num_heads * settings.head_width
    return ops.reshape(ops.transpose(context, (0, 2, 1, 3)), (-1, inner))


def visible(asking: Rows, asked: Rows) -> Tensor:
    """[R, Q, K]: a token sees its own example, and padding sees padding."""
    # LiteRT cannot convert `owners[:, None]`.
    return ops.equal(
        ops.expand_dims(asking.sequence_ids, 2), ops.expand_dims(asked.sequence_ids, 1)
    )


def offsets(sequence_ids: Tensor) -> Tensor:
    """[Q, K]: how far a key lies after its query. An example is in one piece, so rows share it."""
    columns = ops.arange(ops.shape(sequence_ids)[1], dtype="int32")
    return ops.expand_dims(columns, 0) - ops.expand_dims(columns, 1)


def relative_bias(table: Tensor, offsets: Tensor, decoder: Decoder, both_ways: bool) -> Tensor:
    """T5's learned bias, [..., H], from a table of [buckets, H]."""
    far = decoder.distance
    by_offset = ops.take(table, buckets(decoder, both_ways), axis=0)
    return ops.take(by_offset, ops.minimum(ops.maximum(offsets, -far), far) + far, axis=0)


def buckets(decoder: Decoder, both_ways: bool) -> np.ndarray:
    """For each offset up to `distance`: near ones have their own, and far ones share by log."""
    offset = np.arange(-decoder.distance, decoder.distance + 1)
    count = decoder.buckets // (1 + both_ways)
    gap, near = np.abs(offset) if both_ways else np.maximum(-offset, 0), count // 2
    # In float32, as transformers has it, since some gaps lie exactly on a boundary.
    logs = np.log(np.maximum(gap, 1).astype(np.float32) / np.float32(near), dtype=np.float64)
    share = logs.astype(np.float32) / np.float32(np.log(decoder.distance / near))
    shared = np.minimum(near + (share * np.float32(count - near)).astype(int), count - 1)
    return (np.where(gap < near, gap, shared) + count * (both_ways & (offset > 0))).astype(np.int32)


def frequencies(base: float, head_width: int) -> np.ndarray:
    steps = np.arange(0, head_width, 2, dtype=np.float32) / head_width
    return np.float32(1) / np.float32(base) ** steps


def rotated(qkv: Tensor, positions: Tensor, base: float, settings: Architecture) -> Tensor:
    """[T, 3 * H * E], with rotary positions on its queries and keys."""
    heads, half = settings.num_heads, settings.head_width // 2
    angles = ops.reshape(ops.cast(positions, "float32"), (-1, 1, 1)) * frequencies(base, 2 * half)
    turning, values = ops.split(qkv, [4 * heads * half], axis=1)
    first, second = ops.split(ops.reshape(turning, (-1, 2 * heads, 2 * half)), 2, axis=2)
    cos, sin = ops.cos(angles), ops.sin(angles)
    turned = ops.concatenate([first * cos - second * sin, second * cos + first * sin], axis=2)
    return ops.concatenate([ops.reshape(turned, (-1, 4 * heads * half)), values], axis=1)
