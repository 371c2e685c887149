"""Bin-pack lengths into steps of nearly equal size, and find one layout that holds every step.

Everything here works on all steps at once, so time grows linearly with the examples.
"""

from itertools import combinations
from typing import TypeVar

import numpy as np

from tfbert._data.batching.batch import Layout, size

MULTIPLE = 8
_BALANCING_ROUNDS = 24
# A token in a row of this width costs twice what it would without attention.
_ATTENTION_PARITY_WIDTH = 1024
# A further width means more, smaller kernels and a longer compilation.
_COST_OF_A_WIDTH = 0.02

Count = TypeVar("Count", int, np.ndarray)


def bin_pack(lengths: np.ndarray, batch_size: int) -> np.ndarray:
    """Return [steps, batch_size] lengths, falling in each step. Zeros fill the last step."""
    ordered = np.sort(lengths, kind="stable")[::-1].astype(np.int32)
    full_steps, left_over = divmod(len(ordered), batch_size)
    last = np.zeros((1 if left_over else 0, batch_size), np.int32)
    if left_over:  # the short step gets an even spread of the lengths
        spread = ((np.arange(left_over) + 0.5) * len(ordered) / left_over).astype(int)
        last[0, :left_over] = ordered[spread]
        ordered = np.delete(ordered, spread)
    steps = np.zeros((full_steps, batch_size), np.int32)
    totals = np.zeros(full_steps, np.int64)
    for slot, band in enumerate(ordered.reshape(batch_size, full_steps)):
        steps[np.argsort(totals, kind="stable"), slot] = band  # the longest to the lightest
        totals += steps[:, slot]
    _balance(steps, totals)
    return np.concatenate([np.sort(steps, axis=1)[:, ::-1], last])


def _balance(steps: np.ndarray, totals: np.ndarray) -> None:
    """Swap examples between heavy and light steps, to make up for the few very long texts."""
    if len(steps) < 2:
        return
    rng = np.random.default_rng(0)
    for _ in range(_BALANCING_ROUNDS):
        order = np.argsort(totals, kind="stable")
        pairs = min(len(steps) // 2, int(np.count_nonzero(totals > totals.mean() + 1)))
        heavy = order[::-1][:pairs]
        light = order[:pairs]
        partners = rng.permutation(steps.shape[1])
        gains = steps[heavy] - steps[light][:, partners]
        gaps = (totals[heavy] - totals[light])[:, None]
        # The best swap moves half the gap.
        slots = np.abs(2 * gains - gaps).argmin(axis=1)
        gain = gains[np.arange(pairs), slots]
        gain = np.where((gain > 0) & (gain < gaps[:, 0]), gain, 0)
        steps[heavy, slots] -= gain
        steps[light, partners[slots]] += gain
        totals[heavy] -= gain
        totals[light] += gain


def even_out(steps: np.ndarray, targets: np.ndarray) -> None:
    """Swap examples between full steps until their targets weigh alike too.

    `targets` has the shape of `steps`. No step's sources get heavier than the heaviest were.
    """
    rng = np.random.default_rng(0)
    heaviest = steps.sum(axis=1).max(initial=0)
    if len(steps) >= 2:
        for _ in range(2 * _BALANCING_ROUNDS):
            _swap_by_targets(steps, targets, heaviest, rng)
    order = np.argsort(-steps, axis=1, kind="stable")
    for side in (steps, targets):
        side[:] = np.take_along_axis(side, order, axis=1)


def _swap_by_targets(
    steps: np.ndarray, targets: np.ndarray, heaviest: int, rng: np.random.Generator
) -> None:
    """Pair each step of heavy targets with a light one, and make the swap that helps most."""
    pairs = len(steps) // 2
    totals = targets.sum(axis=1)
    room = heaviest - steps.sum(axis=1)
    order = np.argsort(totals, kind="stable")
    heavy = order[-pairs:]
    light = rng.permutation(order[:pairs])

    moved_targets = targets[heavy] - targets[light]
    moved_sources = steps[heavy] - steps[light]
    fits = (moved_sources <= room[light, None]) & (-moved_sources <= room[heavy, None])
    gaps = (totals[heavy] - totals[light])[:, None]
    gaps_after = np.where(fits, np.abs(2 * moved_targets - gaps), gaps)
    helps = gaps_after.min(axis=1) < gaps[:, 0]
    slots = gaps_after.argmin(axis=1)[helps]
    in_heavy = (heavy[helps], slots)
    in_light = (light[helps], slots)
    for side in (steps, targets):
        side[in_heavy], side[in_light] = side[in_light], side[in_heavy]


def share_out(steps: np.ndarray, micro_batches: int) -> np.ndarray:
    """Return [steps, micro-batches, slots]: the slots of each step of `bin_pack`, split evenly.

    An empty slot holds the batch size, which is one past the step's last slot.
    """
    count, batch_size = steps.shape
    if micro_batches == 1:
        return np.broadcast_to(np.arange(batch_size), (count, 1, batch_size))
    slots = np.full((count, micro_batches, ceiling_divide(batch_size, micro_batches)), batch_size)
    totals = np.zeros((count, micro_batches), np.int64)
    every_step = np.arange(count)[:, None]
    for turn, first in enumerate(range(0, batch_size, micro_batches)):
        band = np.arange(first, min(first + micro_batches, batch_size))
        lightest = np.argsort(totals, axis=1, kind="stable")[:, : len(band)]
        slots[every_step, lightest, turn] = band
        totals[every_step, lightest] += steps[:, band]
    return slots


def by_micro_batch(steps: np.ndarray, slots: np.ndarray, empty: int) -> np.ndarray:
    """Return [micro-batches of all steps, slots]. The slot after a step's last holds `empty`."""
    padded = np.pad(steps, ((0, 0), (0, 1)), constant_values=empty)
    gathered = np.take_along_axis(padded, slots.reshape(len(steps), -1), axis=1)
    return gathered.reshape(-1, slots.shape[2])


def pack(steps: np.ndarray, multiple: int = MULTIPLE) -> tuple[Layout, np.ndarray]:
    """Return a cheap layout that holds each step of `bin_pack`, and every example's start in it."""
    choices = _width_choices(round_up(int(steps.max()), multiple), multiple)
    # The search sees a sample: the hardest steps, and an even spread of the others.
    count = int(np.clip(2**16 // steps.shape[1] ** 2, 2, 64))
    sample = np.concatenate(
        [
            steps.argmax(axis=0)[:count],
            np.argsort(steps.sum(axis=1))[-count:],
            np.linspace(0, len(steps) - 1, count).astype(int),
        ]
    )
    sample = steps[np.unique(sample)]
    ranked = sorted(choices, key=lambda widths: _cost(fit_rows(sample, widths)[0]))
    finalists = ranked[: 2 if steps.size > 200_000 else 8]
    return min((fit_rows(steps, widths) for widths in finalists), key=lambda fit: _cost(fit[0]))


def covering_layout(layouts: list[Layout]) -> Layout:
    """Return the layout that has as many rows of each width as any of these."""
    widths = sorted({width for layout in layouts for _, width in layout}, reverse=True)
    groups = [group for layout in layouts for group in layout]
    return tuple(max(group for group in groups if group[1] == width) for width in widths)


def moved_starts(starts: np.ndarray, layout: Layout, covering: Layout) -> np.ndarray:
    """Return the same places of the same rows, in a layout that has more."""
    if layout == covering:
        return starts
    before = np.array([size(layout[:group]) for group in range(len(layout))])
    after = {width: size(covering[:group]) for group, (_, width) in enumerate(covering)}
    shifts = np.array([after[width] for _, width in layout]) - before
    return (starts + shifts[np.searchsorted(before, starts, "right") - 1]).astype(starts.dtype)


def ceiling_divide(dividend: Count, divisor: int) -> Count:
    return -(-dividend // divisor)


def round_up(length: int, multiple: int = MULTIPLE) -> int:
    return ceiling_divide(length, multiple) * multiple


def _width_choices(widest: int, multiple: int) -> list[tuple[int, ...]]:
    """Up to three rising widths. A row wider than any text helps when all texts are short."""
    usual = (16, 24, 32, 40, 48, 56, 64, 80, 96, 128, 160, 192, 256, 512, 1024, 2048)
    narrow = [w for w in sorted({round_up(w, multiple) for w in usual}) if w < widest]
    tops = [widest, widest + 8, widest + 16] + [w for w in (48, 64, 96, 128) if w > widest + 16]
    tops = sorted({round_up(top, multiple) for top in tops})
    choices = [(*lower, top) for top in tops for n in (0, 1) for lower in combinations(narrow, n)]
    return choices + [(*lower, widest) for lower in combinations(narrow, 2)]


def _cost(layout: Layout) -> float:
    area = sum(rows * width * width for rows, width in layout)
    return (size(layout) + area / _ATTENTION_PARITY_WIDTH) * (1 + _COST_OF_A_WIDTH * len(layout))


def fit_rows(steps: np.ndarray, widths: tuple[int, ...]) -> tuple[Layout, np.ndarray]:
    """Fill rows by best fit, longest first. When one step needs a new row, every step gets it."""
    every = np.arange(len(steps))
    row_widths: list[int] = []
    free = np.zeros(steps.shape, np.int32)
    rows = np.zeros_like(free)
    offsets = np.zeros_like(free)
    for slot, lengths in enumerate(steps.T):
        stuck = free[:, : len(row_widths) + 1].max(axis=1) < lengths
        if stuck.any():
            longest = lengths[stuck].max()
            width = next(width for width in widths if width >= longest)
            free[:, len(row_widths)] = width
            row_widths.append(width)
        # As unsigned numbers, the rows that are too short come last.
        row = (free[:, : len(row_widths)] - lengths[:, None]).view(np.uint32).argmin(axis=1)
        rows[:, slot] = row
        offsets[:, slot] = np.take(row_widths, row) - free[every, row]
        free[every, row] -= lengths
    order = np.argsort(np.negative(row_widths), kind="stable")
    row_starts = np.zeros(len(order), np.int32)
    row_starts[order] = np.cumsum(np.take(row_widths, order)) - np.take(row_widths, order)
    layout = tuple((row_widths.count(w), w) for w in sorted(set(row_widths), reverse=True))
    return layout, np.where(steps > 0, row_starts[rows] + offsets, 0)
