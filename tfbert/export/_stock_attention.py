"""Attention from Keras's own layers and operations.

B rows, of Q queries and K keys; H heads of width E.
"""

from typing import NamedTuple

import numpy as np

from tfbert._models import Tensor
from tfbert._models.disentangled import distance_rows
from tfbert._models.kernels import MASKED_SCORE
from tfbert._models.positions import offset_buckets, rotate
from tfbert.export._stock_parts import StockLayers, dropped, layers, ops


class Sight(NamedTuple):
    """The attention mask of a stack of blocks, and what attention knows of the positions."""

    visible: Tensor  # [B, Q or 1, K]
    positions: Tensor | None = None  # [B, Q], where they are needed
    bias: Tensor | None = None  # [B, H, Q, K]
    distances: Tensor | None = None  # [1, rows, D], for disentangled attention
    distance_rows: Tensor | None = None  # [B, 1, Q, K]


def offsets(positions: Tensor) -> Tensor:
    """Return how far each key lies after each query."""
    return ops.expand_dims(positions, 1) - ops.expand_dims(positions, 2)


def relative_bias(
    stock: StockLayers, name: str, positions: Tensor, is_bidirectional: bool
) -> Tensor:
    """Return the bias. A frozen one-hot table of buckets keeps them shared in later training."""
    relative = stock.architecture.positions.relative
    assert relative
    buckets = offset_buckets(relative, is_bidirectional)
    stock.arrays[f"{name}.buckets.table"] = np.eye(relative.buckets, dtype=np.float32)[buckets]
    stock.arrays[f"{name}.kernel"] = stock.arrays.pop(f"{name}.bias")
    farthest = relative.max_distance
    rows = ops.clip(offsets(positions), -farthest, farthest) + farthest
    bias = stock.dense(name, stock.table(f"{name}.buckets", rows, trainable=False))
    return ops.transpose(bias, (0, 3, 1, 2))


def with_distances(stock: StockLayers, sight: Sight) -> Sight:
    """Add the vectors of distances, and each query and key's row among them."""
    positions = stock.architecture.positions.disentangled
    assert positions
    assert sight.positions is not None
    name = "embeddings.distances"
    every_row = sight.positions[:1, :1] * 0 + np.arange(2 * positions.buckets, dtype=np.int32)
    vectors = stock.table(name, every_row)
    if positions.has_norm:
        vectors = stock.norm(f"{name}.norm", vectors)
    by_offset = distance_rows(positions)
    stock.arrays[f"{name}.rows.table"] = by_offset[:, None].astype(np.float32)
    limit = len(by_offset) // 2
    places = ops.clip(offsets(sight.positions), -limit, limit) + limit
    rows = ops.cast(stock.table(f"{name}.rows", places, trainable=False), "int32")
    return sight._replace(distances=vectors, distance_rows=ops.transpose(rows, (0, 3, 1, 2)))


def _distance_scores(
    stock: StockLayers, name: str, query: Tensor, key: Tensor, sight: Sight
) -> Tensor:
    positions = stock.architecture.positions.disentangled
    assert positions
    as_queries, as_keys, _ = _in_heads(stock, stock.dense(f"{name}.qkv", sight.distances))
    terms = []
    if positions.scores_queries:
        scores = ops.einsum("bqhe,nhe->bhqn", query, as_keys[0])
        terms.append(ops.take_along_axis(scores, sight.distance_rows, axis=3))
    if positions.scores_keys:
        scores = ops.einsum("bkhe,nhe->bhnk", key, as_queries[0])
        terms.append(ops.take_along_axis(scores, sight.distance_rows, axis=2))
    return sum(terms[1:], terms[0]) * stock.architecture.attention.scale


def self_attention(
    stock: StockLayers,
    name: str,
    hidden: Tensor,
    sight: Sight,
    frequencies: np.ndarray | None = None,
) -> Tensor:
    attention = stock.architecture.attention
    knows_positions = sight.bias is not None or frequencies is not None
    is_plain = attention.is_scaled and attention.has_bias and not knows_positions
    if is_plain and attention.score_terms == 1:  # which is all that Keras's own layer can do
        config = {
            "num_heads": attention.num_heads,
            "key_dim": attention.head_width,
            "dropout": attention.dropout,
        }
        context = stock.apply(
            name, layers.MultiHeadAttention, config, hidden, hidden, attention_mask=sight.visible
        )
        return dropped(context, attention.output_dropout)
    query, key, value = _in_heads(stock, stock.dense(f"{name}.qkv", hidden))
    if frequencies is not None:
        places = ops.expand_dims(ops.expand_dims(ops.cast(sight.positions, "float32"), 2), 3)
        angles = places * frequencies
        query = rotate(query, angles)
        key = rotate(key, angles)
    if sight.distances is not None:
        sight = sight._replace(bias=_distance_scores(stock, name, query, key, sight))
    return _attend(stock, name, query, key, value, sight)


def cross_attention(
    stock: StockLayers, name: str, hidden: Tensor, memory: Tensor, sight: Sight
) -> Tensor:
    (query,) = _in_heads(stock, stock.dense(f"{name}.query", hidden))
    key, value = _in_heads(stock, stock.dense(f"{name}.kv", memory))
    return _attend(stock, name, query, key, value, sight)


def _in_heads(stock: StockLayers, values: Tensor) -> list[Tensor]:
    """Return [B, Q, H, E] for each of the queries, keys and values that `values` holds."""
    attention = stock.architecture.attention
    count = values.shape[-1] // attention.width
    values = layers.Reshape((-1, count * attention.num_heads, attention.head_width))(values)
    return list(ops.split(values, count, axis=2)) if count > 1 else [values]


def _attend(
    stock: StockLayers, name: str, query: Tensor, key: Tensor, value: Tensor, sight: Sight
) -> Tensor:
    attention = stock.architecture.attention
    if attention.is_scaled:
        query *= attention.scale
    scores = ops.einsum("bqhe,bkhe->bhqk", query, key)
    if sight.bias is not None:
        scores += sight.bias
    scores = ops.where(ops.expand_dims(sight.visible, 1), scores, MASKED_SCORE)
    weights = dropped(ops.softmax(scores), attention.dropout)
    context = ops.einsum("bhqk,bkhe->bqhe", weights, value)
    context = layers.Reshape((-1, attention.width))(context)
    return dropped(stock.dense(f"{name}.out", context), attention.output_dropout)
