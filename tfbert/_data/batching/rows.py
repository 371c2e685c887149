"""Pack texts for prediction. They may be reordered, so rows are filled almost completely."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np

from tfbert._data.batching.batch import FILLER, Step
from tfbert._data.batching.packing import round_up

_NARROWEST = 64
_SLOTS_IN_A_ROW = 8
_TOKENS_FOR_A_SLOT = 8
_TOKENS_FOR_A_ROW = 32
_SHORT_WIDTHS = (16, 24, 32, 48)
_FULL = 0.8  # the share of a shape that must be waiting, for it to beat two smaller ones

Shape = tuple[int, int]  # rows, and their width

QUERIES_AT_ONCE = 256  # of a long row, in prediction
BLOCKS_IN_A_BAND = 3  # in local attention, a block of queries sees its own keys and its neighbours'


def uses_chunked_attention(width: int) -> bool:
    return width > 2 * QUERIES_AT_ONCE


def uses_banded_attention(width: int, window: int) -> bool:
    return width > BLOCKS_IN_A_BAND * window


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def row_width(longest: int) -> int:
    return max(_NARROWEST, _next_power_of_two(longest))


def source_width(length: int) -> int:
    """Round a source's length up to 16, 24, 32, 48, 64, 96 and so on. Each costs a compilation."""
    step = max(8, _next_power_of_two(length) // 4)
    return max(16, round_up(length, step))


def generation_rows(tokens: int, beams: int) -> int:
    """Return how many sequences (texts times beams) decode at once in a batch of `tokens`."""
    return max(1, tokens // _TOKENS_FOR_A_ROW // beams) * beams


def prediction_steps(lengths: np.ndarray, tokens: int, in_one_row: bool = False) -> Iterator[Step]:
    """Yield steps of about `tokens`, longest texts first, in one shape for each power of two.

    Where attention costs only each text's own length, one row holds more, and has a single shape.
    """
    waiting = _WaitingTexts(lengths)
    while waiting.lengths:
        width = row_width(waiting.lengths[-1])
        rows = max(1, tokens // width)
        shape = (1, max(tokens, width)) if in_one_row else (rows, width)
        yield _filled(shape, waiting, lengths, in_one_row)


def latency_shapes(longest: int, tokens: int, in_one_row: bool = False) -> list[Shape]:
    """Return shapes, rising in size, among which any few texts find one that they nearly fill."""
    if in_one_row:
        widest = max(tokens, row_width(longest))
        widths = {min(widest, source_width(length)) for length in range(1, widest + 1)}
        return [(1, width) for width in sorted(widths)]
    shapes = {(1, width) for width in _SHORT_WIDTHS}
    rows = 1
    while rows * _NARROWEST <= tokens:
        shapes.add((rows, _NARROWEST))
        rows *= 2 if rows < 4 else 4
    width = _NARROWEST
    while width < longest:
        width *= 2
        # Only a GPU's batches are large enough to gain from several wide rows.
        quarter_batch = tokens // 4
        wide_rows = max(1, quarter_batch // max(width, 512))
        shapes |= {(1, width), (wide_rows, width)}
    return sorted(shapes, key=lambda shape: (shape[0] * shape[1], shape[1]))


def steps_in_shapes(
    lengths: np.ndarray, shapes: list[Shape], in_one_row: bool = False
) -> Iterator[Step]:
    """Yield steps that have only these of the `latency_shapes`. One must hold the longest text."""
    waiting = _WaitingTexts(lengths)
    while waiting.lengths:
        yield _filled(_next_shape(shapes, waiting, in_one_row), waiting, lengths, in_one_row)


def _next_shape(shapes: list[Shape], waiting: "_WaitingTexts", in_one_row: bool) -> Shape:
    """Prefer a small shape that takes all the texts, and then the largest that they nearly fill."""
    longest = waiting.lengths[-1]
    wide_enough = [shape for shape in shapes if longest <= shape[1]]
    # Spare width costs time in attention, except in a single row, where attention skips padding.
    suitable = [shape for shape in wide_enough if in_one_row or shape[1] <= row_width(longest)]
    if not suitable:
        return wide_enough[0]
    small = 2 * _NARROWEST if in_one_row else _NARROWEST  # a step that is not worth splitting
    for rows, width in suitable:
        if waiting.tokens <= rows * width <= small:
            return rows, width
    nearly_full = [shape for shape in suitable if _FULL * shape[0] * shape[1] <= waiting.tokens]
    return nearly_full[-1] if nearly_full else suitable[0]


def step_in_shape(lengths: np.ndarray, shape: Shape, in_one_row: bool) -> Step:
    return _filled(shape, _WaitingTexts(lengths), lengths, in_one_row)


def _filled(
    shape: Shape, waiting: "_WaitingTexts", lengths: np.ndarray, in_one_row: bool = False
) -> Step:
    rows, width = shape
    slots_per_row = width // _TOKENS_FOR_A_SLOT
    if not in_one_row:
        slots_per_row = min(slots_per_row, _SLOTS_IN_A_ROW)
    examples = np.full(rows * slots_per_row, FILLER)
    starts = np.zeros_like(examples)
    slot = 0
    for row in range(rows):
        used = 0
        while slot < len(examples) and waiting.has_one_within(width - used):
            examples[slot] = waiting.take_longest_within(width - used)
            starts[slot] = row * width + used
            used += int(lengths[examples[slot]])
            slot += 1
    return Step((shape,), examples, starts)


class _WaitingTexts:
    """The texts that are in no step yet."""

    def __init__(self, lengths: np.ndarray) -> None:
        self._by_length: dict[int, list[int]] = {}
        for example, length in enumerate(lengths.tolist()):
            self._by_length.setdefault(length, []).append(example)
        self.lengths = sorted(self._by_length)  # each one once
        self.tokens = int(lengths.sum())

    def has_one_within(self, room: int) -> bool:
        return bool(self.lengths) and self.lengths[0] <= room

    def take_longest_within(self, room: int) -> int:
        place = bisect_right(self.lengths, room) - 1
        examples = self._by_length[self.lengths[place]]
        self.tokens -= self.lengths[place]
        if len(examples) == 1:
            del self.lengths[place]
        return examples.pop()


def trimmed(step: Step, lengths: np.ndarray) -> Step:
    """Return the step without its empty rows, columns and slots, for code that takes any shape."""
    real = step.examples != FILLER
    examples = step.examples[real]
    rows, offsets = np.divmod(step.starts[real], step.layout[0][1])
    width = round_up(int((offsets + lengths[examples]).max()))
    return Step(((int(rows.max()) + 1, width),), examples, rows * width + offsets)
