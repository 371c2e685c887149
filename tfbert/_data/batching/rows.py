"""Pack texts for prediction. Order is free there, so rows are filled almost completely."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np

from tfbert._data.batching.batch import FILLER, Step
from tfbert._data.batching.packing import round_up

_NARROWEST = 64
_SLOTS_IN_A_ROW = 8
_TOKENS_FOR_A_ROW = 32


def row_width(longest: int) -> int:
    return max(_NARROWEST, 1 << (longest - 1).bit_length())


def source_width(length: int) -> int:
    """For generation: 16, 24, 32, 48, 64, 96, 128 and so on. Each costs a compilation."""
    return max(16, round_up(length, max(8, (1 << (length - 1).bit_length()) // 4)))


def generation_rows(tokens: int, beams: int) -> int:
    """How many tokens a step of generation writes, where a batch may hold `tokens`."""
    return max(1, tokens // _TOKENS_FOR_A_ROW // beams) * beams


def prediction_steps(lengths: np.ndarray, tokens: int) -> Iterator[Step]:
    """Steps of about `tokens`, longest texts first, in one shape for each power of two."""
    waiting: dict[int, list[int]] = {}
    for example, length in enumerate(lengths.tolist()):
        waiting.setdefault(length, []).append(example)
    sizes = sorted(waiting)
    while sizes:
        width = row_width(sizes[-1])
        rows = max(1, tokens // width)
        examples: list[int] = []
        starts: list[int] = []
        for row in range(rows):
            free = width
            while len(examples) < rows * _SLOTS_IN_A_ROW and (fit := bisect_right(sizes, free)):
                length = sizes[fit - 1]
                examples.append(waiting[length].pop())
                starts.append((row + 1) * width - free)
                free -= length
                if not waiting[length]:
                    del sizes[fit - 1]
        spare = (0, rows * _SLOTS_IN_A_ROW - len(examples))
        yield Step(
            ((rows, width),), np.pad(examples, spare, constant_values=FILLER), np.pad(starts, spare)
        )


def trimmed(step: Step, lengths: np.ndarray) -> Step:
    """The same step without its empty rows, columns and slots, for code that takes any shape."""
    real = step.examples != FILLER
    examples = step.examples[real]
    rows, offsets = np.divmod(step.starts[real], step.layout[0][1])
    width = round_up(int((offsets + lengths[examples]).max()))
    return Step(((int(rows.max()) + 1, width),), examples, rows * width + offsets)
