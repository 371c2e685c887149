"""Seeded checks of each kernel against float64 numpy, in the instruction set that is in use.

As a script it runs them all on another build of the library, such as one with sanitizers.
"""

import ctypes
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.special import ndtr

from tfbert._kernels import calls, library
from tfbert._kernels.calls import Dropout, Heads, NormWeights, Operand, Packed, Sequences
from tfbert._kernels.library import on_arrays

INSTRUCTION_SETS = library.runnable_instruction_sets()
# Around the edges of vectors, tiles, panels, blocks and runs.
SIZES = (1, 2, 5, 6, 7, 8, 9, 31, 33, 48, 63, 64, 65, 97, 130)
DEPTHS = (1, 3, 8, 31, 32, 33, 100, 383, 384, 385, 769, 1200)


def using(instruction_set, folder=library.FOLDER):
    loaded = ctypes.CDLL(str(folder / f"lib{instruction_set}.so"))
    return mock.patch.object(library, "library", return_value=loaded)


def run(call):
    """Return its outputs, which must be the same on any number of threads."""
    outputs = on_arrays(call, threads=1)
    for name, values in on_arrays(call, threads=3).items():
        if name == "result" or name.startswith(("of_", "new_")):
            np.testing.assert_array_equal(values, outputs[name], name)
    return outputs


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def seeds(rng, count):
    return rng.integers(2**32, size=count, dtype=np.uint32)


def awkward(rng, lines, depth):
    """Return lines along the summed axis, of the kinds that strain a scale."""
    values = normal(rng, lines, depth)
    for line in values:
        kind = rng.choice(["plain", "zeros", "outlier", "constant", "huge", "tiny"])
        if kind == "zeros":
            line[:] = 0
        elif kind == "outlier":
            line[rng.integers(depth)] = 1e4
        elif kind == "constant":  # these give the largest sums of integers
            line[:] = rng.choice([-1, 1])
        else:
            line *= {"plain": 1, "huge": 1e15, "tiny": 1e-12}[kind]
    return values


def stored(rng, matrix):
    if rng.random() < 0.5:
        return Operand(matrix)
    return Operand(np.ascontiguousarray(matrix.T), is_transposed=True)


def lengths(lines):
    return np.linalg.norm(lines.astype(np.float64), axis=1)


def gelu(values):
    return values * ndtr(values.astype(np.float64))


def check_matmul(rng):
    rows, columns, depth = rng.choice(SIZES), rng.choice(SIZES), int(rng.choice(DEPTHS))
    left = awkward(rng, rows, depth)
    right = awkward(rng, columns, depth)
    exact = left.astype(np.float64) @ right.T
    scale = np.outer(lengths(left), lengths(right))
    operands = (stored(rng, left), stored(rng, right.T))
    result = run(calls.matmul(*operands))["result"]
    assert (np.abs(result - exact) <= 4e-4 * scale).all()

    words = run(calls.pack(operands[1], 16))["packed"]
    first = 64 if columns > 64 else 0
    part = run(calls.matmul(Operand(left), Packed(words, 16, range(first, columns))))["result"]
    assert (np.abs(part - exact[:, first:]) <= 4e-4 * scale[:, first:]).all()

    words = run(calls.pack(operands[1], 8))["packed"]
    coarse = run(calls.matmul(Operand(left), Packed(words, 8, range(columns))))["result"]
    assert (np.abs(coarse - exact) <= 0.1 * scale).all()


def check_an_outlier_leaves_its_row_exact(rng):
    rows, columns, depth = rng.choice(SIZES), rng.choice(SIZES), int(rng.choice(DEPTHS))
    left, right = normal(rng, rows, depth), normal(rng, depth, columns)
    scale = np.outer(1 + lengths(left), 1 + lengths(right.T))
    place = rng.integers(depth)
    left[:, place] = 1e5 * rng.choice([-1, 1], rows)
    right[place] = 0
    result = run(calls.matmul(Operand(left), stored(rng, right)))["result"]
    assert (np.abs(result - left.astype(np.float64) @ right) <= 4e-4 * scale).all()


def check_fused_matmul(rng):
    rows, columns, depth = rng.choice(SIZES), rng.choice(SIZES), int(rng.choice(DEPTHS))
    left, right = 3 * normal(rng, rows, depth), 3 * normal(rng, depth, columns)
    bias, inputs = normal(rng, columns), 3 * normal(rng, rows, columns)
    operands = [stored(rng, each)._replace(through_gelu=True) for each in (left, right)]
    result = run(calls.matmul(*operands, bias, inputs))["result"]
    slope = ndtr(inputs) + inputs * np.exp(-0.5 * inputs**2) / np.sqrt(2 * np.pi)
    exact = (gelu(left) @ gelu(right) + bias) * slope
    scale = np.outer(1 + lengths(gelu(left)), 1 + lengths(gelu(right).T))
    assert (np.abs(result - exact) <= 2e-4 * scale).all()


def check_values_that_are_not_finite(rng):
    rows, columns, depth = rng.choice(SIZES), rng.choice(SIZES), int(rng.choice(DEPTHS))
    left, right = normal(rng, rows, depth), normal(rng, depth, columns)
    row, column = rng.integers(rows), rng.integers(columns)
    left[row, rng.integers(depth)] = rng.choice([np.nan, np.inf, -np.inf])
    right[rng.integers(depth), column] = rng.choice([np.nan, np.inf, -np.inf])
    is_touched = (np.arange(rows) == row)[:, None] | (np.arange(columns) == column)
    result = run(calls.matmul(stored(rng, left), stored(rng, right)))["result"]
    np.testing.assert_array_equal(~np.isfinite(result), is_touched)
    for bits in (16, 8):
        packed = Packed(run(calls.pack(stored(rng, right), bits))["packed"], bits, range(columns))
        result = run(calls.matmul(Operand(left), packed))["result"]
        np.testing.assert_array_equal(~np.isfinite(result), is_touched)


def gains(rows, columns, rate):
    """Return dropout's factors, as tfbert/_models/dropout.py defines them."""
    first, second = np.uint32(0x7FEB352D), np.uint32(0x846CA68B)
    rows = (rows ^ rows >> 16) * first
    rows = (rows ^ rows >> 15) * second
    bits = ((rows ^ rows >> 16)[:, None] ^ columns) * first
    return np.where((bits ^ bits >> 15) * second >= int(rate * 2**32), 1 / (1 - rate), 0)


def assert_close(found, exact):
    np.testing.assert_allclose(found, exact, rtol=0, atol=2e-5 * (1 + np.abs(exact).max()))


def check_norm(rng):
    rows, width = rng.choice(SIZES), rng.choice(SIZES[2:])
    inputs, change, upstream = (normal(rng, rows, width) for _ in range(3))
    beta = normal(rng, width) if rng.random() < 0.5 else None
    layer = NormWeights(normal(rng, width), beta, 1e-5, subtracts_mean=rng.random() < 0.5)
    dropout = Dropout(0.3, seeds(rng, width + 1), seeds(rng, rows))
    kept = gains(dropout.seeds ^ dropout.site[-1], dropout.site[:-1], dropout.rate)
    change, dropout, summed = [
        (None, None, inputs),
        (change, None, inputs + change),
        (change, dropout, inputs + change * kept),
    ][rng.integers(3)]

    def centred(values):
        return values - values.mean(1, keepdims=True) if layer.subtracts_mean else values

    summed = centred(summed.astype(np.float64))
    scale = ((summed**2).mean(1, keepdims=True) + layer.epsilon) ** -0.5
    normalized = summed * scale
    forward = calls.norm(inputs, layer, change, dropout)
    assert_close(run(forward)["result"], normalized * layer.gamma + (0 if beta is None else beta))

    found = run(calls.norm_gradients(forward, upstream))
    inner = upstream * layer.gamma
    of_inputs = scale * (centred(inner) - normalized * (inner * normalized).mean(1, keepdims=True))
    assert_close(found["of_inputs"], of_inputs)
    assert_close(found["of_gamma"], (upstream * normalized).sum(0))
    assert_close(found["of_beta"], upstream.sum(0))
    if dropout:
        assert_close(found["of_change"], of_inputs * kept)


def check_attention(rng):
    heads = Heads(int(rng.integers(1, 4)), int(rng.choice([4, 16, 26, 32, 64])), scale=0.3)
    width = heads.number * heads.width
    sizes = rng.choice([0, *SIZES], size=3)
    pieces = [[slot] * sizes[slot] + [-1] * rng.integers(1, 4) for slot in rng.permutation(3)]
    key_ids = np.concatenate(pieces, dtype=np.int32)
    is_self = rng.random() < 0.7
    query_ids = key_ids if is_self else np.where(sizes > 0, np.arange(3), -1).astype(np.int32)
    window = int(rng.choice([0, 3, 20])) if is_self else 0
    sequences = Sequences(query_ids, key_ids, 3, int(max(1, *sizes)), window)
    queries = normal(rng, len(query_ids), width)
    keys_values = normal(rng, len(key_ids), 2 * width)
    upstream = normal(rng, len(query_ids), width)
    dropout = Dropout(
        0.3, seeds(rng, heads.number), seeds(rng, len(query_ids)), seeds(rng, len(key_ids))
    )
    dropout = dropout if rng.random() < 0.5 else None

    is_visible = (query_ids[:, None] == key_ids) & (key_ids >= 0)
    if window:
        is_visible &= np.abs(np.arange(len(key_ids))[:, None] - np.arange(len(key_ids))) <= window
    by_head = []
    for head in range(heads.number):
        own = slice(head * heads.width, (head + 1) * heads.width)
        query, given = queries[:, own].astype(np.float64), upstream[:, own]
        key, value = keys_values[:, own], keys_values[:, width:][:, own]
        weights = np.exp(query @ key.T * heads.scale) * is_visible
        weights /= np.maximum(weights.sum(1, keepdims=True), 1e-300)
        kept = gains(dropout.seeds ^ dropout.site[head], dropout.key_seeds, 0.3) if dropout else 1
        of_weights = given @ value.T * kept
        of_scores = weights * (of_weights - (weights * of_weights).sum(1, keepdims=True))
        of_scores *= heads.scale
        dropped = weights * kept
        by_head.append((dropped @ value, of_scores @ key, of_scores.T @ query, dropped.T @ given))
    context, *gradients = map(np.hstack, zip(*by_head, strict=True))

    arrays = (np.hstack([queries, keys_values]), None) if is_self else (queries, keys_values)
    forward = calls.attention(*arrays, sequences, heads, dropout)
    assert_close(run(forward)["result"], context)
    found = run(calls.attention_gradients(forward, upstream))
    assert_close(found["of_queries"], np.hstack(gradients) if is_self else gradients[0])
    if not is_self:
        assert_close(found["of_keys_values"], np.hstack(gradients[1:]))


def check_adamw(rng):
    shape = (rng.choice(SIZES), rng.choice([1, 7, 700]))
    gradient, weight, mean, square = (normal(rng, *shape) for _ in range(4))
    square = square**2
    factors = calls.AdamFactors(1, 0.5, 0.1, 0.001, 0.01, 3, 1e-2, 0.9)
    found = run(calls.adamw(gradient, weight, mean, square, factors=np.float32(factors)))
    new_mean = 0.9 * mean + 0.05 * gradient
    new_square = 0.999 * square + 0.001 * (0.5 * gradient) ** 2
    assert_close(found["new_mean"], new_mean)
    assert_close(found["new_square"], new_square)
    assert_close(found["new_weight"], 0.9 * weight - 0.01 * new_mean / (3 * new_square**0.5 + 1e-2))

    skipped = np.float32(calls.AdamFactors(0, np.nan, 0, 0, 0, 3, 1e-8, 1))
    found = run(calls.adamw(gradient * np.nan, weight, mean, square, factors=skipped))
    np.testing.assert_array_equal(list(found.values()), [weight, mean, square])


CHECKS = [check for name, check in globals().items() if name.startswith("check_")]

if __name__ == "__main__":
    for name in INSTRUCTION_SETS:
        with using(name, Path(sys.argv[1])):
            for check in CHECKS:
                for seed in range(12):
                    check(np.random.default_rng(seed))
    print("checked", *INSTRUCTION_SETS)
