"""One step's examples, laid end to end on a flat token axis."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfbert._data.tokens import Tokens

FILLER = -1  # an empty slot, or a padding token's owner

# Attention sees the token axis as groups of rows: ((rows, width), ...).
Layout = tuple[tuple[int, int], ...]


class Batch(NamedTuple):
    """T tokens, B slots for examples. The fields are NumPy arrays or tensors."""

    token_ids: np.ndarray  # [T]
    segment_ids: np.ndarray  # [T]
    positions: np.ndarray  # [T], from 0 in each example
    owners: tuple[np.ndarray, ...]  # [rows, width] for each group: each token's slot
    starts: np.ndarray  # [B], where each slot's first token lies
    examples: np.ndarray  # [B], each slot's example


@dataclass(frozen=True)
class Step:
    """Which examples form a batch, and where they lie."""

    layout: Layout
    examples: np.ndarray  # [B]
    starts: np.ndarray  # [B]


def size(layout: Layout) -> int:
    return sum(rows * width for rows, width in layout)


def padded_step(examples: np.ndarray, width: int) -> Step:
    """An ordinary padded batch: a row for each example."""
    return Step(((len(examples), width),), examples, np.arange(len(examples)) * width)


def assemble(tokens: Tokens, step: Step) -> Batch:
    slots = np.flatnonzero(step.examples != FILLER)
    examples = step.examples[slots]
    lengths = tokens.lengths[examples]
    within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    places = np.repeat(step.starts[slots], lengths) + within

    token_ids, segment_ids, positions, owners = np.zeros((4, size(step.layout)), np.int32)
    token_ids[places] = tokens.ids[np.repeat(tokens.starts[examples], lengths) + within]
    segment_ids[places] = within >= np.repeat(tokens.first_lengths[examples], lengths)
    positions[places] = within
    owners[:] = FILLER
    owners[places] = np.repeat(slots, lengths)
    groups = np.split(owners, np.cumsum([rows * width for rows, width in step.layout])[:-1])
    return Batch(
        token_ids,
        segment_ids,
        positions,
        tuple(group.reshape(shape) for group, shape in zip(groups, step.layout, strict=True)),
        step.starts.astype(np.int32),
        step.examples.astype(np.int32),
    )
