"""Texts that are past the maximum length: their head and tail, or overlapping windows."""

from dataclasses import replace

import numpy as np

from tfbert._data.batching.packing import ceiling_divide
from tfbert._data.batching.ranges import positions_within, ranges
from tfbert._data.batching.tokens import Tokens

_HEAD_SHARE = 4  # a quarter, which did best in Sun et al. (2019)
# An encoder's text has one special token before it and one after.
_FRAME = 2


def head_and_tail(whole: Tokens, max_length: int) -> Tokens:
    lengths = np.minimum(whole.lengths, max_length)
    heads = np.minimum(lengths, 1 + (max_length - _FRAME) // _HEAD_SHARE)
    firsts = np.stack([whole.starts, whole.starts + whole.lengths - (lengths - heads)], axis=1)
    indices = ranges(firsts.ravel(), np.stack([heads, lengths - heads], axis=1).ravel())
    tokens = Tokens.end_to_end(whole.ids[indices], lengths)
    return replace(tokens, truncated=whole.lengths > max_length)


def in_windows(whole: Tokens, max_length: int, overlap: int) -> Tokens:
    """Each example as its windows end to end. All but its last have `max_length` tokens.

    A word belongs to the window in which it lies furthest from an edge.
    """
    if whole.lengths.max() <= max_length:
        return whole
    room = max_length - _FRAME
    sizes = whole.lengths - _FRAME
    stride = room - overlap
    counts = 1 + np.maximum(0, ceiling_divide(sizes - room, stride))
    # These have an entry for each window.
    examples = np.repeat(np.arange(len(whole)), counts)
    numbers = positions_within(counts)
    offsets = numbers * stride
    widths = np.minimum(sizes[examples] - offsets, room) + _FRAME
    ends = np.cumsum(widths)

    indices = ranges(whole.starts[examples] + offsets, widths)
    # Every window has its text's special tokens around it.
    indices[ends - widths] = whole.starts[examples]
    indices[ends - 1] = (whole.starts + whole.lengths - 1)[examples]
    words = None
    if whole.words is not None:
        within = positions_within(widths) - 1
        low = np.where(numbers > 0, overlap // 2, 0)
        high = np.where(numbers < counts[examples] - 1, stride + overlap // 2, room)
        is_own = (within >= np.repeat(low, widths)) & (within < np.repeat(high, widths))
        words = whole.words[indices] & is_own
    tokens = Tokens.end_to_end(whole.ids[indices], np.bincount(examples, widths).astype(np.int32))
    return replace(tokens, truncated=whole.truncated, window=max_length, words=words)


def windows_apart(tokens: Tokens) -> tuple[Tokens, np.ndarray]:
    """Every window as an example of its own, and how many each example has."""
    if not tokens.window:
        return tokens, np.ones(len(tokens), int)
    counts = ceiling_divide(tokens.lengths, tokens.window)
    apart = tokens.take(np.repeat(np.arange(len(tokens)), counts))
    passed = positions_within(counts) * tokens.window
    lengths = np.minimum(apart.lengths - passed, tokens.window)
    return replace(apart, starts=apart.starts + passed, lengths=lengths, window=0), counts


def window_slots(steps: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split the examples' lengths, [steps, slots], into their windows' lengths, longest first.

    Also return each window's slot in `steps`, and its number within its example.
    """
    counts = ceiling_divide(steps, window)
    totals = counts.sum(axis=1)
    at = np.repeat(np.arange(len(steps)), totals), positions_within(totals)
    lengths, slots, numbers = np.zeros((3, len(steps), totals.max()), np.int32)
    slots[at] = np.repeat(np.tile(np.arange(steps.shape[1]), len(steps)), counts.ravel())
    numbers[at] = positions_within(counts.ravel())
    lengths[at] = np.minimum(steps[at[0], slots[at]] - numbers[at] * window, window)
    order = np.argsort(-lengths, axis=1, kind="stable")
    lengths, slots, numbers = (np.take_along_axis(x, order, 1) for x in (lengths, slots, numbers))
    return lengths, slots, numbers
