"""The decoder's side of a step.

Its dense layers see the targets end to end, with no padding between them. For attention they are
gathered into rows that match the sources' rows, so a target lies in the row of its own source.
"""

from typing import NamedTuple

import numpy as np

from tfbert._data.batching.batch import (
    FILLER,
    Layout,
    Step,
    TargetLayout,
    in_groups,
    row_starts,
    size,
)
from tfbert._data.batching.packing import round_up
from tfbert._data.batching.ranges import positions_within, ranges
from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.token_ids import IGNORED


class TargetSide(NamedTuple):
    """U tokens, and P places in all the rows."""

    token_ids: np.ndarray  # [U], each label's predecessor; IGNORED where it has none
    positions: np.ndarray  # [U]
    slots: np.ndarray  # [U]
    sequence_ids: tuple[np.ndarray, ...]  # [rows, width] for each group: each place's slot
    tokens: np.ndarray  # [P], each place's token, or FILLER
    places: np.ndarray  # [U], each token's place, or FILLER


def target_layout(
    layout: Layout, starts: np.ndarray, lengths: np.ndarray, multiple: int
) -> TargetLayout:
    """Return the smallest layout for all steps. `starts` and `lengths` are [steps, slots]."""
    firsts = row_starts(layout)
    rows = np.searchsorted(firsts, starts, "right") - 1
    rows += len(firsts) * np.arange(len(starts))[:, None]
    totals = np.bincount(rows.ravel(), lengths.ravel(), len(starts) * len(firsts))
    fullest = totals.reshape(len(starts), -1).max(axis=0)
    groups = np.split(fullest, np.cumsum([count for count, _ in layout])[:-1])
    widths = tuple(round_up(max(1, int(group.max())), multiple) for group in groups)
    return TargetLayout(round_up(int(lengths.sum(axis=1).max()), multiple), widths)


def target_rows(layout: Layout, target: TargetLayout) -> Layout:
    return tuple((rows, width) for (rows, _), width in zip(layout, target.widths, strict=True))


def assemble_targets(labels: Tokens, step: Step) -> tuple[TargetSide, np.ndarray]:
    """The decoder's inputs, and its labels [U]."""
    assert step.target
    layout = target_rows(step.layout, step.target)
    slots = np.flatnonzero(step.examples != FILLER)
    slots = slots[np.argsort(step.starts[slots])]
    examples = step.examples[slots]
    lengths = labels.lengths[examples]
    rows = np.searchsorted(row_starts(step.layout), step.starts[slots], "right") - 1
    before = np.cumsum(lengths) - lengths
    count = int(lengths.sum())
    starts = row_starts(layout)[rows] + before - before[np.searchsorted(rows, rows)]

    wanted, positions, sequence_ids, places = np.full((4, step.target.tokens), FILLER, np.int32)
    wanted[:count] = labels.ids[ranges(labels.starts[examples], lengths)]
    wanted[count:] = IGNORED
    positions[:count] = positions_within(lengths)
    positions[count:] = 0
    sequence_ids[:count] = np.repeat(slots, lengths)
    places[:count] = ranges(starts, lengths)
    tokens, row_owners = np.full((2, size(layout)), FILLER, np.int32)
    tokens[places[:count]] = np.arange(count)
    row_owners[places[:count]] = sequence_ids[:count]
    given = np.where(positions > 0, np.roll(wanted, 1), IGNORED)
    side = TargetSide(given, positions, sequence_ids, in_groups(row_owners, layout), tokens, places)
    return side, wanted
