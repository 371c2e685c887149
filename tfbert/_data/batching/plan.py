"""The batch plan: which examples form each step, as a pure function of lengths, seed and epoch."""

import numpy as np

from tfbert._data.batching.batch import FILLER, Step, TargetLayout, padded_step, size
from tfbert._data.batching.long_texts import window_slots
from tfbert._data.batching.packing import (
    bin_pack,
    by_micro_batch,
    ceiling_divide,
    even_out,
    pack,
    round_up,
    share_out,
)
from tfbert._data.batching.parts import PartsPlan
from tfbert._data.batching.plan_base import Epoch, Plan, Sizes
from tfbert._data.batching.targets import target_layout

_MOST_BUCKETS = 4  # each costs a compilation


class PackPlan(Plan):
    """One shape. Lengths are packed once; an epoch decides which text of a length goes where."""

    name = "pack"

    def __init__(self, sizes: Sizes, batch_size: int, seed: int) -> None:
        super().__init__(sizes, batch_size, seed)
        # Both are [steps, batch size].
        self._step_lengths = bin_pack(sizes.lengths, batch_size)
        self._step_targets = np.zeros_like(self._step_lengths)
        self.steps_per_epoch = len(self._step_lengths)
        # Examples with the same key may take each other's slots.
        self._keys = sizes.lengths
        slot_keys = self._step_lengths
        if sizes.targets is not None:
            self._place_targets(sizes.targets)
            base = np.int64(sizes.targets.max() + 1)
            self._keys = sizes.lengths * base + sizes.targets
            slot_keys = self._step_lengths * base + self._step_targets
        self._slots_by_key = self._filled_slots(slot_keys)
        self._lay_out(1)

    def _epoch(self, number: int) -> Epoch:
        rng = self._rng(number)
        count = len(self._keys)
        shuffled = rng.permutation(count).astype(np.int32)
        by_slot = np.full(self._step_lengths.size, FILLER, np.int32)
        by_slot[self._slots_by_key] = shuffled[_rising_order(self._keys[shuffled])]
        examples = by_slot.reshape(self._step_lengths.shape)
        order = np.arange(len(examples))
        # A short step stays last.
        rng.shuffle(order[: count // self._step_lengths.shape[1]])
        steps = by_micro_batch(examples[order], self._slots[order], FILLER)
        micro_batches = self._slots.shape[1]
        (layout,) = self.layouts

        def step(index: int) -> Step:
            whole_step, micro_batch = divmod(index, micro_batches)
            planned = order[whole_step] * micro_batches + micro_batch
            starts = self._starts[planned]
            if not self._windows:
                return Step(layout, steps[index], starts, None, self.targets.get(layout))
            lengths, slots, numbers = (array[planned] for array in self._windows)
            return Step(layout, np.where(lengths > 0, steps[index][slots], FILLER), starts, numbers)

        return Epoch(steps, step)

    def _place_targets(self, targets: np.ndarray) -> None:
        slots = self._filled_slots(self._step_lengths)
        self._step_targets.ravel()[slots] = targets[_rising_order(self.sizes.lengths)]
        full_steps = len(targets) // self.batch_size
        even_out(self._step_lengths[:full_steps], self._step_targets[:full_steps])

    def _filled_slots(self, keys: np.ndarray) -> np.ndarray:
        """Return the flat index of each slot that holds an example, in rising order of `keys`."""
        empty = keys.size - len(self.sizes.lengths)
        return _rising_order(keys.ravel())[empty:]

    def _lay_out(self, micro_batches: int) -> None:
        sizes = self.sizes
        self._slots = share_out(self._step_lengths, micro_batches)
        lengths = by_micro_batch(self._step_lengths, self._slots, 0)
        self._windows = window_slots(lengths, sizes.window) if sizes.window else None
        if self._windows:
            lengths = self._windows[0]
        layout, self._starts = pack(lengths, sizes.multiple)
        self.layouts = (layout,)
        self.computed_tokens = size(layout) * len(lengths)
        if sizes.targets is not None:
            targets = by_micro_batch(self._step_targets, self._slots, 0)
            self.targets = {layout: target_layout(layout, self._starts, targets, sizes.multiple)}
            self.computed_tokens += self.targets[layout].tokens * len(lengths)


class BucketPlan(Plan):
    """A shape for each width. Filler rows top up each bucket's last batch."""

    name = "bucket"

    def __init__(self, sizes: Sizes, batch_size: int, seed: int, widths: list[int]) -> None:
        super().__init__(sizes, batch_size, seed)
        self.widths = widths
        self._whole_batch_size = batch_size
        self._buckets = np.searchsorted(widths, sizes.lengths)
        steps = ceiling_divide(np.bincount(self._buckets, minlength=len(widths)), batch_size)
        self._step_buckets = np.repeat(np.arange(len(widths)), steps)
        self.steps_per_epoch = int(steps.sum())
        self._lay_out(1)

    def _epoch(self, number: int) -> Epoch:
        rng = self._rng(number)
        whole = self._whole_batch_size
        shuffled = rng.permutation(len(self._buckets)).astype(np.int32)
        filled = []
        for bucket in range(len(self.widths)):
            examples = shuffled[self._buckets[shuffled] == bucket]
            filled.append(np.pad(examples, (0, -len(examples) % whole), constant_values=FILLER))
        order = self._order(rng)
        steps = np.concatenate(filled).reshape(-1, whole)[order]
        padding_slots = self.batch_size * self._micro_batches - whole
        steps = np.pad(steps, ((0, 0), (0, padding_slots)), constant_values=FILLER)
        steps = steps.reshape(-1, self.batch_size)

        def step(index: int) -> Step:
            bucket = self._step_buckets[order[index // self._micro_batches]]
            target = self.targets.get(self.layouts[bucket])
            return padded_step(steps[index], self.widths[bucket], target)

        return Epoch(steps, step)

    def _lay_out(self, micro_batches: int) -> None:
        self._micro_batches = micro_batches
        rows = ceiling_divide(self._whole_batch_size, micro_batches)
        self.layouts = tuple(((rows, width),) for width in self.widths)
        self.targets = {}
        tokens = [size(layout) for layout in self.layouts]
        if self.sizes.targets is not None:
            for bucket, layout in enumerate(self.layouts):
                longest = np.sort(self.sizes.targets[self._buckets == bucket])[-rows:]
                width = round_up(int(longest[-1]), self.sizes.multiple)
                total = round_up(int(longest.sum()), self.sizes.multiple)
                self.targets[layout] = TargetLayout(total, (width,))
                tokens[bucket] += total
        self.computed_tokens = int(np.take(tokens, self._step_buckets).sum()) * micro_batches

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(len(self._step_buckets))


class FixedPlan(BucketPlan):
    """Every row padded to the maximum length: one bucket, with its short step last."""

    name = "fixed"

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        return np.arange(len(self._step_buckets))


def make_plan(
    batching: str, sizes: Sizes, batch_size: int, max_length: int, seed: int, epochs: int = 1
) -> Plan:
    if sizes.parts is not None:
        return PartsPlan(sizes, batch_size, seed, epochs)
    if batching == "fixed":
        return FixedPlan(sizes, batch_size, seed, [max_length])
    if batching == "bucket":
        return BucketPlan(sizes, batch_size, seed, _bucket_widths(sizes, batch_size, max_length))
    return PackPlan(sizes, batch_size, seed)


def steps_in_order(plan: Plan) -> list[Step]:
    """Return steps of the plan's kind that take the examples in turn. The last may be short."""
    lengths = plan.sizes.lengths
    size = plan.batch_size
    groups = np.split(np.arange(len(lengths)), range(size, len(lengths), size))
    if isinstance(plan, BucketPlan):
        buckets = (np.searchsorted(plan.widths, lengths[group].max()) for group in groups)
        return [padded_step(g, plan.widths[b]) for g, b in zip(groups, buckets, strict=True)]
    by_step = np.pad(lengths, (0, -len(lengths) % size)).reshape(-1, size).astype(np.int32)
    falling = np.argsort(-by_step, axis=1, kind="stable")
    layout, starts = pack(np.take_along_axis(by_step, falling, 1), plan.sizes.multiple)
    starts = np.take_along_axis(starts, np.argsort(falling, axis=1), 1)
    return [Step(layout, g, own[: len(g)]) for g, own in zip(groups, starts, strict=True)]


def _rising_order(keys: np.ndarray) -> np.ndarray:
    # On 16-bit keys NumPy's stable sort is a radix sort, which is linear.
    if keys.max() < 2**16:
        keys = keys.astype(np.uint16)
    return np.argsort(keys, kind="stable")


def _bucket_widths(sizes: Sizes, batch_size: int, max_length: int) -> list[int]:
    """Return the widths that compute the fewest tokens, filler included."""
    counts = np.bincount(sizes.lengths, minlength=max_length + 1)
    rounded = (round_up(int(length), sizes.multiple) for length in np.flatnonzero(counts))
    widths = sorted({min(width, max_length) for width in rounded})
    texts_up_to = np.cumsum(counts)

    def bucket_tokens(above: int, width: int) -> int:
        return round_up(int(texts_up_to[width] - texts_up_to[above]), batch_size) * width

    # For each width, the cheapest buckets that end with it. Each round allows one more bucket.
    cheapest = {width: (bucket_tokens(0, width), [width]) for width in widths}
    for _ in range(_MOST_BUCKETS - 1):
        earlier = dict(cheapest)
        for top in widths:
            choices = [earlier[top]]
            for below, (tokens, buckets) in earlier.items():
                if below < top:
                    choices.append((tokens + bucket_tokens(below, top), [*buckets, top]))
            cheapest[top] = min(choices, key=lambda choice: (choice[0], len(choice[1])))
    return cheapest[widths[-1]][1]
