"""Examples of several texts that the model reads apart, such as a query and its passage."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tfbert._data.batching.batch import FILLER, Layout, Step, size
from tfbert._data.batching.packing import (
    MULTIPLE,
    bin_pack,
    by_micro_batch,
    ceiling_divide,
    covering_layout,
    fit_rows,
    moved_starts,
    pack,
    share_out,
)
from tfbert._data.batching.plan_base import Epoch, Plan, Sizes
from tfbert._data.batching.ranges import ranges
from tfbert._data.batching.tokens import Tokens

_MOST_EPOCHS_IN_A_ROUND = 8
_MOST_EXAMPLES_IN_A_ROUND = 400_000


def as_parts(columns: list[Tokens]) -> Tokens:
    """Return examples that each have a text of every column, end to end."""
    column_starts = np.cumsum([0, *(len(column.ids) for column in columns[:-1])])
    starts = np.stack([column.starts for column in columns], axis=1) + column_starts
    parts = np.stack([column.lengths for column in columns], axis=1)
    ids = np.concatenate([column.ids for column in columns])[ranges(starts.ravel(), parts.ravel())]
    truncated = np.logical_or.reduce([column.truncated for column in columns])
    joined = Tokens.end_to_end(ids, parts.sum(axis=1, dtype=np.int32))
    return replace(joined, truncated=truncated, parts=parts)


def parts_apart(tokens: Tokens) -> Tokens:
    """Return every text as an example of its own, in the order of the examples."""
    if tokens.parts is None:
        return tokens
    starts = tokens.starts[:, None] + np.cumsum(tokens.parts, axis=1) - tokens.parts
    lengths = tokens.parts.ravel()
    truncated = np.repeat(tokens.truncated, tokens.parts.shape[1])
    return Tokens(tokens.ids, starts.ravel(), lengths, lengths, truncated)


class _Round(NamedTuple):
    """The steps of a few epochs. All but `examples` have a row for each of their micro-batches."""

    examples: np.ndarray  # [epochs, steps, batch size]
    layout: Layout
    slot_examples: np.ndarray
    slot_texts: np.ndarray
    starts: np.ndarray


class PartsPlan(Plan):
    """One shape, with a slot for each text.

    Few examples have the same lengths in all their texts, so they cannot swap slots as others
    do. Each epoch is packed by itself instead. To find a shape that holds them all, that is done
    at the start, a round of a few epochs at a time, and again when a round's turn comes.
    """

    name = "pack"

    def __init__(self, sizes: Sizes, batch_size: int, seed: int, epochs: int) -> None:
        """Beyond `epochs`, the steps repeat."""
        super().__init__(sizes, batch_size, seed)
        self._rough = ceiling_divide(sizes.lengths, MULTIPLE)
        steps = bin_pack(self._rough, batch_size)
        self._shape = steps.shape
        self._places = np.argsort(steps.ravel(), kind="stable")[steps.size - len(self._rough) :]
        fitting = _MOST_EXAMPLES_IN_A_ROUND // len(self._rough)
        self._epochs_in_a_round = int(np.clip(fitting, 1, _MOST_EPOCHS_IN_A_ROUND))
        self._rounds = ceiling_divide(epochs, self._epochs_in_a_round)
        self.steps_per_epoch = len(steps)
        self._lay_out(1)

    def _epoch(self, number: int) -> Epoch:
        steps, batch_size = self._shape
        round_number, within = divmod(number, self._epochs_in_a_round)
        own = self._round(round_number % self._rounds)
        order = np.arange(steps)
        self._rng(number).shuffle(order[: len(self._rough) // batch_size])
        micro_batches = self._micro_batches
        (layout,) = self.layouts

        def step(index: int) -> Step:
            whole_step, micro_batch = divmod(index, micro_batches)
            row = (within * steps + order[whole_step]) * micro_batches + micro_batch
            starts = moved_starts(own.starts[row], own.layout, layout)
            return Step(layout, own.slot_examples[row], starts, own.slot_texts[row])

        return Epoch(np.repeat(own.examples[within, order], micro_batches, axis=0), step)

    def _lay_out(self, micro_batches: int) -> None:
        self._micro_batches = micro_batches
        first = self._packed(0, ())
        widths = tuple(sorted(width for _, width in first.layout))
        self._round = lru_cache(1)(lambda number: self._packed(number, widths) if number else first)
        layout = covering_layout([self._round(number).layout for number in range(self._rounds)])
        self.layouts = (layout,)
        self.computed_tokens = size(layout) * self._shape[0] * micro_batches

    def _packed(self, number: int, widths: tuple[int, ...]) -> _Round:
        parts = self.sizes.parts
        assert parts is not None
        first_epoch = number * self._epochs_in_a_round
        by_epoch = np.stack(
            [self._examples(first_epoch + i) for i in range(self._epochs_in_a_round)]
        )
        examples = by_epoch.reshape(-1, self._shape[1])
        lengths = np.where(examples[..., None] == FILLER, 0, parts[examples])
        lengths = lengths.reshape(len(examples), -1).astype(np.int32)
        order = np.argsort(-lengths, axis=1, kind="stable")
        lengths = np.take_along_axis(lengths, order, axis=1)
        slots = share_out(lengths, self._micro_batches)
        lengths = by_micro_batch(lengths, slots, 0)
        layout, starts = fit_rows(lengths, widths) if widths else pack(lengths, self.sizes.multiple)
        slot_examples = np.take_along_axis(examples, order // parts.shape[1], axis=1)
        slot_texts = by_micro_batch(order % parts.shape[1], slots, 0)
        return _Round(
            by_epoch, layout, by_micro_batch(slot_examples, slots, FILLER), slot_texts, starts
        )

    def _examples(self, epoch: int) -> np.ndarray:
        """Return one bin-packing, in which examples of similar length have swapped places."""
        shuffled = self._rng(epoch).permutation(len(self._rough))
        examples = np.full(self._shape, FILLER, np.int32)
        examples.ravel()[self._places] = shuffled[np.argsort(self._rough[shuffled], kind="stable")]
        return examples
