"""One step's examples, laid end to end on a flat token axis."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfbert._data.batching.ranges import positions_within, ranges
from tfbert._data.batching.tokens import Tokens

FILLER = -1  # an empty slot, or the slot of a padding token

# Attention sees the token axis as groups of rows: ((rows, width), ...).
Layout = tuple[tuple[int, int], ...]


class Batch(NamedTuple):
    """T tokens, B slots for examples or their windows. The fields are NumPy arrays or tensors."""

    token_ids: np.ndarray  # [T]
    segment_ids: np.ndarray  # [T]
    positions: np.ndarray  # [T], from 0 in each slot
    sequence_ids: tuple[np.ndarray, ...]  # [rows, width] for each group: each token's slot
    starts: np.ndarray  # [B], where each slot's first token lies
    examples: np.ndarray  # [B], each slot's example
    parts: Any = ()  # [B], which of its example's windows or texts a slot holds, if several
    target: Any = ()  # a TargetSide, for a decoder
    weights: Any = ()  # [B], each slot's weight in the loss, if they differ
    masked_positions: Any = ()  # [M], the tokens that get logits, if not all do

    @property
    def has_parts(self) -> bool:
        return not isinstance(self.parts, tuple)

    @property
    def has_masked_positions(self) -> bool:
        return not isinstance(self.masked_positions, tuple)

    @property
    def tokens_read(self) -> Any:
        """The tokens that a head reads, if it does not read all: those masked, or each first."""
        return self.masked_positions if self.has_masked_positions else self.starts


class TargetLayout(NamedTuple):
    tokens: int
    widths: tuple[int, ...]  # for each group of the sources' rows


@dataclass(frozen=True)
class Step:
    """Which examples form a batch, and where they lie."""

    layout: Layout
    examples: np.ndarray  # [B]
    starts: np.ndarray  # [B]
    parts: np.ndarray | None = None  # [B]
    target: TargetLayout | None = None
    seeds: tuple[int, int] = (0, 0)  # the run's seed and the epoch, for random draws such as masks


def size(layout: Layout) -> int:
    return sum(rows * width for rows, width in layout)


def layout_of(batch: Batch) -> Layout:
    return tuple((group.shape[0], group.shape[1]) for group in batch.sequence_ids)


def tally(batch: Batch) -> tuple[int, int, int]:
    """Count a batch's examples, real tokens and computed tokens."""
    sides = [*batch.sequence_ids, *([batch.target.slots] if batch.target else [])]
    sides = list(map(np.asarray, sides))
    is_example = np.asarray(batch.examples) != FILLER
    if batch.has_parts:
        is_example &= np.asarray(batch.parts) == 0
    real = sum(int(np.count_nonzero(side != FILLER)) for side in sides)
    return int(is_example.sum()), real, sum(side.size for side in sides)


def padded_step(examples: np.ndarray, width: int, target: TargetLayout | None = None) -> Step:
    """An ordinary padded batch: a row for each example."""
    return Step(((len(examples), width),), examples, np.arange(len(examples)) * width, None, target)


def row_starts(layout: Layout) -> np.ndarray:
    widths = np.repeat([width for _, width in layout], [rows for rows, _ in layout])
    return np.cumsum(widths) - widths


def in_groups(flat: np.ndarray, layout: Layout) -> tuple[np.ndarray, ...]:
    groups = np.split(flat, np.cumsum([rows * width for rows, width in layout])[:-1])
    return tuple(group.reshape(shape) for group, shape in zip(groups, layout, strict=True))


def assemble(tokens: Tokens, step: Step) -> Batch:
    slots, firsts, lengths = _spans(tokens, step)
    places = ranges(step.starts[slots], lengths)
    within = positions_within(lengths)
    token_ids, segment_ids, positions, sequence_ids = np.zeros((4, size(step.layout)), np.int32)
    token_ids[places] = tokens.ids[ranges(firsts, lengths)]
    segment_ids[places] = within >= np.repeat(tokens.first_lengths[step.examples[slots]], lengths)
    positions[places] = within
    sequence_ids[:] = FILLER
    sequence_ids[places] = np.repeat(slots, lengths)
    return Batch(
        token_ids,
        segment_ids,
        positions,
        in_groups(sequence_ids, step.layout),
        step.starts.astype(np.int32),
        step.examples.astype(np.int32),
        () if step.parts is None else step.parts.astype(np.int32),
    )


def laid_out(values: Tokens, step: Step, empty: int) -> np.ndarray:
    """Return a value for each token, [T], at the place where `assemble` puts that token."""
    slots, firsts, lengths = _spans(values, step)
    flat = np.full(size(step.layout), empty, np.int32)
    flat[ranges(step.starts[slots], lengths)] = values.ids[ranges(firsts, lengths)]
    return flat


def _spans(tokens: Tokens, step: Step) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the slots in use, where each one's tokens begin in `tokens.ids`, and their number."""
    slots = np.flatnonzero(step.examples != FILLER)
    firsts = tokens.starts[step.examples[slots]]
    lengths = tokens.lengths[step.examples[slots]]
    if step.parts is None:
        return slots, firsts, lengths
    if tokens.parts is not None:
        parts = tokens.parts[step.examples[slots]]
        own = (np.arange(len(slots)), step.parts[slots])
        return slots, firsts + (np.cumsum(parts, axis=1) - parts)[own], parts[own]
    passed = step.parts[slots] * tokens.window
    return slots, firsts + passed, np.minimum(lengths - passed, tokens.window)
