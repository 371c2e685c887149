"""Examples of several texts that the model reads apart, such as a query and its passage."""

from dataclasses import replace

import numpy as np

from tfbert._data.batching.batch import FILLER, Step, size
from tfbert._data.batching.packing import (
    MULTIPLE,
    bin_pack,
    by_micro_batch,
    ceiling_divide,
    pack,
    share_out,
)
from tfbert._data.batching.plan_base import Epoch, Plan, Sizes
from tfbert._data.batching.tokens import Tokens, ranges

_MOST_ARRANGEMENTS = 8
_MOST_PLANNED_EXAMPLES = 400_000  # over all arrangements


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


class PartsPlan(Plan):
    """One shape, with a slot for each text.

    Few examples have the same lengths in all their texts, so they cannot swap slots as others
    do. The epochs take turns among a few arrangements instead, which are all packed at the start.
    """

    name = "pack"

    def __init__(self, sizes: Sizes, batch_size: int, seed: int) -> None:
        super().__init__(sizes, batch_size, seed)
        assert sizes.parts is not None
        self._examples = self._arrangements()  # [arrangements, steps, batch size]
        self.steps_per_epoch = self._examples.shape[1]

        # These have a row for each step of each arrangement, with its texts by falling length.
        texts = sizes.parts.shape[1]
        examples = self._examples.reshape(-1, batch_size)
        lengths = np.where(examples[..., None] == FILLER, 0, sizes.parts[examples])
        lengths = lengths.reshape(len(examples), -1).astype(np.int32)
        order = np.argsort(-lengths, axis=1, kind="stable")
        self._lengths = np.take_along_axis(lengths, order, axis=1)
        self._slot_examples = np.take_along_axis(examples, order // texts, axis=1)
        self._slot_texts = order % texts
        self._lay_out(1)

    def _epoch(self, number: int) -> Epoch:
        arrangements, steps, batch_size = self._examples.shape
        arrangement = number % arrangements
        order = np.arange(steps)
        self._rng(number).shuffle(order[: len(self.sizes.lengths) // batch_size])
        micro_batches = self._micro_batches

        def step(index: int) -> Step:
            whole_step, micro_batch = divmod(index, micro_batches)
            planned = (arrangement * steps + order[whole_step]) * micro_batches + micro_batch
            examples, starts, texts = (array[planned] for array in self._planned)
            return Step(self.layouts[0], examples, starts, texts)

        return Epoch(np.repeat(self._examples[arrangement, order], micro_batches, axis=0), step)

    def _arrangements(self) -> np.ndarray:
        """Return several bin-packings, between which examples of similar length swap places."""
        rough = ceiling_divide(self.sizes.lengths, MULTIPLE)
        steps = bin_pack(rough, self.batch_size)
        places = np.argsort(steps.ravel(), kind="stable")[steps.size - len(rough) :]
        count = int(np.clip(_MOST_PLANNED_EXAMPLES // len(rough), 1, _MOST_ARRANGEMENTS))
        examples = np.full((count, steps.size), FILLER, np.int32)
        for number in range(count):
            shuffled = self._rng(number).permutation(len(rough))
            examples[number, places] = shuffled[np.argsort(rough[shuffled], kind="stable")]
        return examples.reshape(count, *steps.shape)

    def _lay_out(self, micro_batches: int) -> None:
        self._micro_batches = micro_batches
        slots = share_out(self._lengths, micro_batches)
        layout, starts = pack(by_micro_batch(self._lengths, slots, 0), self.sizes.multiple)
        examples = by_micro_batch(self._slot_examples, slots, FILLER)
        self._planned = (examples, starts, by_micro_batch(self._slot_texts, slots, 0))
        self.layouts = (layout,)
        self.computed_tokens = size(layout) * self._examples.shape[1] * micro_batches
