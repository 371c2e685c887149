"""Dropout as a hash of seed, step, example, position, site and feature.

A token's mask does not depend on where it lies in a batch, so every batching draws the same one.
Nothing is stored for the backward pass, and there is no generator whose state must be saved.
A site is the name of one place in the model. Renaming one changes a paused run's masks.
"""

import zlib

import numpy as np
from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._kernels.calls import Dropout
from tfbert._models import Tensor
from tfbert._models.slots import token_slots

# Wellons's "lowbias32" hash.
_FIRST_MULTIPLIER = np.uint32(0x7FEB352D)
_SECOND_MULTIPLIER = np.uint32(0x846CA68B)


def token_seeds(batch: Batch, seed: Tensor, step: Tensor) -> Tensor:
    """Return a random uint32 for each token, [T]."""
    slots = token_slots(batch)
    step_seed = _hash(_hash(ops.cast(seed, "uint32")) + ops.cast(step, "uint32"))
    slot_seeds = _hash(ops.bitwise_xor(step_seed, _hash(ops.cast(batch.examples, "uint32"))))
    if batch.has_parts:
        slot_seeds = ops.bitwise_xor(slot_seeds, _hash(ops.cast(batch.parts, "uint32")))
    return _by_position(slot_seeds, slots, batch.positions)


def target_seeds(batch: Batch, source_seeds: Tensor) -> Tensor:
    """Return a seed for each of a decoder's tokens, from that of its source's first token."""
    slot_seeds = _hash(ops.bitwise_xor(ops.take(source_seeds, batch.starts), _FIRST_MULTIPLIER))
    return _by_position(slot_seeds, batch.target.slots, batch.target.positions)


def seeds_at(dropout_seeds: Tensor | None, tokens: Tensor) -> Tensor | None:
    """Return the seeds of some tokens, or None if dropout is off."""
    return None if dropout_seeds is None else ops.take(dropout_seeds, tokens)


def feature_site(name: str, width: int) -> np.ndarray:
    """Return a site's constants: one for each of `width` features, and a last for the tokens."""
    return np.append(_constants(name, width), _constants(f"{name} rows", 1))


def attention_site(name: str, num_heads: int) -> np.ndarray:
    return _constants(name, num_heads)


def drop_features(values: Tensor, dropout_seeds: Tensor | None, rate: float, site: str) -> Tensor:
    """Apply dropout to [T, D], given a seed for each token. Without seeds there is no dropout."""
    return drop_at(values, dropout_seeds, rate, feature_site(site, values.shape[-1]))


def drop_at(values: Tensor, dropout_seeds: Tensor | None, rate: float, site: Tensor) -> Tensor:
    """Like `drop_features`, but `site` is a site's constants and not its name."""
    if dropout_seeds is None or not rate:
        return values
    rows = _hash(ops.bitwise_xor(dropout_seeds, site[-1:]))
    return ops.where(_is_kept(rows[:, None], site[:-1], rate), values * (1 / (1 - rate)), 0.0)


def dropout_at(dropout_seeds: Tensor | None, rate: float, site: Tensor) -> Dropout | None:
    """Describe dropout for an operation that applies it itself, or return None if it is off."""
    return None if dropout_seeds is None or not rate else Dropout(rate, site, dropout_seeds)


def kept_attention_weights(
    query_seeds: Tensor, key_seeds: Tensor, rate: float, site: Tensor
) -> Tensor:
    """Return a mask of [R, H, Q, K], from seeds of [R, Q] and [R, K]."""
    queries = _hash(ops.bitwise_xor(query_seeds[:, None, :], site[:, None]))
    return _is_kept(queries[..., None], key_seeds[:, None, None, :], rate)


def _by_position(slot_seeds: Tensor, slots: Tensor, positions: Tensor) -> Tensor:
    return _hash(ops.take(slot_seeds, ops.maximum(slots, 0)) + ops.cast(positions, "uint32"))


def _constants(site: str, count: int) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(site.encode())).integers(2**32, size=count, dtype="u4")


def _is_kept(rows: Tensor, columns: Tensor, rate: float) -> Tensor:
    # Both sides are well mixed already, and only the top bits count, so half a hash will do.
    bits = _xor_shift(ops.bitwise_xor(rows, columns) * _FIRST_MULTIPLIER, 15) * _SECOND_MULTIPLIER
    return ops.greater_equal(bits, np.uint32(int(rate * 2**32)))


def _hash(bits: Tensor) -> Tensor:
    bits = _xor_shift(bits, 16) * _FIRST_MULTIPLIER
    bits = _xor_shift(bits, 15) * _SECOND_MULTIPLIER
    return _xor_shift(bits, 16)


def _xor_shift(bits: Tensor, shift: int) -> Tensor:
    return ops.bitwise_xor(bits, ops.right_shift(bits, np.uint32(shift)))
