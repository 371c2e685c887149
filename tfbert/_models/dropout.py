"""Dropout as a hash of seed, step, example, position, site and feature.

A token's mask does not depend on where it lies in a batch, so every batching draws the same one.
Nothing is stored for the backward pass, and there is no generator whose state must be saved.
"""

import zlib

import numpy as np
from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._models import Tensor

_ODD = np.uint32(0x7FEB352D), np.uint32(0x846CA68B)  # Wellons's "lowbias32" multipliers


def token_keys(batch: Batch, seed: Tensor, step: Tensor) -> Tensor:
    """A random uint32 for each token, [T]."""
    slots = ops.concatenate([ops.reshape(group, [-1]) for group in batch.sequence_ids])
    keys = _mix(_mix(ops.cast(seed, "uint32")) + ops.cast(step, "uint32"))
    keys = _mix(ops.bitwise_xor(keys, _mix(ops.cast(batch.examples, "uint32"))))
    if batch.has_windows:
        keys = ops.bitwise_xor(keys, _mix(ops.cast(batch.windows, "uint32")))
    return _mix(ops.take(keys, ops.maximum(slots, 0)) + ops.cast(batch.positions, "uint32"))


def target_keys(batch: Batch, keys: Tensor) -> Tensor:
    """As `token_keys`, for a decoder's tokens. They follow from their source's first key."""
    firsts = _mix(ops.bitwise_xor(ops.take(keys, batch.starts), _ODD[0]))
    side = batch.target
    return _mix(ops.take(firsts, ops.maximum(side.slots, 0)) + ops.cast(side.positions, "uint32"))


def drop_features(values: Tensor, keys: Tensor | None, rate: float, site: str) -> Tensor:
    """Dropout on [T, D], with a key for each token. No keys, no dropout."""
    if keys is None or not rate:
        return values
    features = _constants(site, values.shape[-1])
    rows = _mix(ops.bitwise_xor(keys, _constants(f"{site} rows", 1)))
    return ops.where(_kept(rows[:, None], features, rate), values * (1 / (1 - rate)), 0.0)


def kept_links(keys: Tensor, others: Tensor, heads: int, rate: float, site: str) -> Tensor:
    """Which attention weights stay, [R, H, Q, K], from keys of [R, Q] and [R, K]."""
    queries = _mix(ops.bitwise_xor(keys[:, None, :], _constants(site, heads)[:, None]))
    return _kept(queries[..., None], others[:, None, None, :], rate)


def _constants(site: str, count: int) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(site.encode())).integers(2**32, size=count, dtype="u4")


def _kept(rows: Tensor, columns: Tensor, rate: float) -> Tensor:
    # Both sides are well mixed already, and only the top bits count, so half a hash will do.
    bits = _fold(ops.bitwise_xor(rows, columns) * _ODD[0], 15) * _ODD[1]
    return ops.greater_equal(bits, np.uint32(int(rate * 2**32)))


def _mix(bits: Tensor) -> Tensor:
    return _fold(_fold(_fold(bits, 16) * _ODD[0], 15) * _ODD[1], 16)


def _fold(bits: Tensor, shift: int) -> Tensor:
    return ops.bitwise_xor(bits, ops.right_shift(bits, np.uint32(shift)))
