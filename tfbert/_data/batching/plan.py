"""The batch plan: which examples form each step, as a pure function of lengths, seed and epoch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

import numpy as np

from tfbert._data.batching.batch import FILLER, Layout, Step, TargetLayout, padded_step, size
from tfbert._data.batching.long_texts import window_slots
from tfbert._data.batching.packing import MULTIPLE, deal, even_out, pack, round_up, share_out
from tfbert._data.batching.targets import target_layout

_MOST_BUCKETS = 4  # each costs a compilation


@dataclass(frozen=True)
class Epoch:
    examples: np.ndarray  # [steps, batch size]
    step: Callable[[int], Step]


@dataclass(frozen=True)
class Sizes:
    """All that a plan knows of the examples."""

    lengths: np.ndarray
    multiple: int = MULTIPLE  # of every width
    window: int = 0  # as in Tokens
    targets: np.ndarray | None = None  # their lengths, for a decoder

    @property
    def totals(self) -> np.ndarray:
        return self.lengths if self.targets is None else self.lengths + self.targets


class Plan(ABC):
    """Every example is in exactly one step of each epoch."""

    name: str
    layouts: tuple[Layout, ...]
    steps_per_epoch: int
    computed_tokens: int  # in an epoch, padding included

    def __init__(self, sizes: Sizes, batch_size: int, seed: int) -> None:
        self.sizes, self.batch_size, self._seed = sizes, batch_size, seed
        self.targets: dict[Layout, TargetLayout] = {}

    @abstractmethod
    def epoch(self, number: int) -> Epoch: ...

    @abstractmethod
    def _split(self, parts: int) -> "Plan": ...

    def split(self, parts: int) -> "Plan":
        """The same steps, each as `parts` consecutive smaller ones."""
        if parts == 1:
            return self
        plan = self._split(parts)
        plan.batch_size = -(-self.batch_size // parts)
        plan.steps_per_epoch = self.steps_per_epoch * parts
        return plan

    @property
    def real_token_share(self) -> float:
        return int(self.sizes.totals.sum()) / self.computed_tokens

    def _rng(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, epoch])


class PackPlan(Plan):
    """One shape. Lengths are packed once; an epoch decides which text of a length goes where."""

    name = "pack"

    def __init__(self, sizes: Sizes, batch_size: int, seed: int) -> None:
        super().__init__(sizes, batch_size, seed)
        self._dealt = dealt = deal(sizes.lengths, batch_size)
        self._kinds, self._targets = sizes.lengths, np.zeros_like(dealt)
        if sizes.targets is not None:  # only examples that are alike on both sides swap places
            self._targets.ravel()[self._places(dealt)] = sizes.targets[_by_length(sizes.lengths)]
            full = len(sizes.lengths) // batch_size
            even_out(dealt[:full], self._targets[:full])
            step = np.int64(sizes.targets.max() + 1)
            self._kinds, dealt = sizes.lengths * step + sizes.targets, dealt * step + self._targets
        self._order, self.steps_per_epoch = self._places(dealt), len(dealt)
        self._lay_out(1)

    def _places(self, dealt: np.ndarray) -> np.ndarray:
        return _by_length(dealt.ravel())[dealt.size - len(self.sizes.lengths) :]

    def _lay_out(self, parts: int) -> None:
        sizes, self._slots = self.sizes, share_out(self._dealt, parts)
        lengths, self._windows = _picked(self._dealt, self._slots, 0), None
        if sizes.window:
            self._windows = window_slots(lengths, sizes.window)
            lengths = self._windows[0]
        layout, self._starts = pack(lengths, sizes.multiple)
        self.layouts, self.computed_tokens = (layout,), size(layout) * len(lengths)
        if sizes.targets is not None:
            targets = _picked(self._targets, self._slots, 0)
            self.targets = {layout: target_layout(layout, self._starts, targets, sizes.multiple)}
            self.computed_tokens += self.targets[layout].tokens * len(lengths)

    def _split(self, parts: int) -> "PackPlan":
        plan = copy(self)
        plan._lay_out(parts)
        return plan

    def epoch(self, number: int) -> Epoch:
        rng, count, parts = self._rng(number), len(self._kinds), self._slots.shape[1]
        shuffled = rng.permutation(count).astype(np.int32)
        examples = np.full(self._dealt.size, FILLER, np.int32)
        examples[self._order] = shuffled[_by_length(self._kinds[shuffled])]
        order = np.arange(len(self._dealt))
        # A short step stays last.
        rng.shuffle(order[: count // self._dealt.shape[1]])
        steps = _picked(examples.reshape(self._dealt.shape)[order], self._slots[order], FILLER)

        def step(index: int) -> Step:
            at, (layout,) = order[index // parts] * parts + index % parts, self.layouts
            if not self._windows:
                return Step(layout, steps[index], self._starts[at], None, self.targets.get(layout))
            lengths, slots, numbers = (array[at] for array in self._windows)
            sequence_ids = np.where(lengths > 0, steps[index][slots], FILLER)
            return Step(layout, sequence_ids, self._starts[at], numbers)

        return Epoch(steps, step)


def _picked(steps: np.ndarray, slots: np.ndarray, empty: int) -> np.ndarray:
    """[steps * parts, slots in a part]. The slot after a step's last is `empty`."""
    padded = np.pad(steps, ((0, 0), (0, 1)), constant_values=empty)
    picked = np.take_along_axis(padded, slots.reshape(len(steps), -1), axis=1)
    return picked.reshape(-1, slots.shape[2])


class BucketPlan(Plan):
    """A shape for each width. Filler rows top up each bucket's last batch."""

    name = "bucket"

    def __init__(self, sizes: Sizes, batch_size: int, seed: int, widths: list[int]) -> None:
        super().__init__(sizes, batch_size, seed)
        self.widths, self._whole_step = widths, batch_size
        self._buckets = np.searchsorted(widths, sizes.lengths)
        steps = -(-np.bincount(self._buckets, minlength=len(widths)) // batch_size)
        self._step_buckets = np.repeat(np.arange(len(widths)), steps)
        self.steps_per_epoch = int(steps.sum())
        self._lay_out(1)

    def _lay_out(self, parts: int) -> None:
        rows, self._parts, self.targets = -(-self._whole_step // parts), parts, {}
        self.layouts = tuple(((rows, width),) for width in self.widths)
        tokens, multiple = [size(layout) for layout in self.layouts], self.sizes.multiple
        for bucket, layout in enumerate(self.layouts if self.sizes.targets is not None else ()):
            longest = np.sort(np.asarray(self.sizes.targets)[self._buckets == bucket])[-rows:]
            width, total = (round_up(int(n), multiple) for n in (longest[-1], longest.sum()))
            self.targets[layout] = TargetLayout(total, (width,))
            tokens[bucket] += total
        self.computed_tokens = int(np.take(tokens, self._step_buckets).sum()) * parts

    def _split(self, parts: int) -> "BucketPlan":
        plan = copy(self)
        plan._lay_out(parts)
        return plan

    def epoch(self, number: int) -> Epoch:
        rng, whole = self._rng(number), self._whole_step
        shuffled = rng.permutation(len(self._buckets)).astype(np.int32)
        buckets = (shuffled[self._buckets[shuffled] == i] for i in range(len(self.widths)))
        filled = [np.pad(b, (0, -len(b) % whole), constant_values=FILLER) for b in buckets]
        order = self._order(rng)
        steps = np.concatenate(filled).reshape(-1, whole)[order]
        spare = (0, 0), (0, self.batch_size * self._parts - whole)
        steps = np.pad(steps, spare, constant_values=FILLER).reshape(-1, self.batch_size)

        def step(index: int) -> Step:
            layout = self.layouts[self._step_buckets[order[index // self._parts]]]
            return padded_step(steps[index], layout[0][1], self.targets.get(layout))

        return Epoch(steps, step)

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(len(self._step_buckets))


class FixedPlan(BucketPlan):
    """Every row padded to the maximum length: one bucket, with its short step last."""

    name = "fixed"

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        return np.arange(len(self._step_buckets))


def make_plan(batching: str, sizes: Sizes, batch_size: int, max_length: int, seed: int) -> Plan:
    if batching == "fixed":
        return FixedPlan(sizes, batch_size, seed, [max_length])
    if batching == "bucket":
        return BucketPlan(sizes, batch_size, seed, _bucket_widths(sizes, batch_size, max_length))
    return PackPlan(sizes, batch_size, seed)


def _by_length(lengths: np.ndarray) -> np.ndarray:
    # On 16-bit keys NumPy's stable sort is a radix sort, which is linear.
    small = lengths.max() < 2**16
    return np.argsort(lengths.astype(np.uint16) if small else lengths, kind="stable")


def _bucket_widths(sizes: Sizes, batch_size: int, max_length: int) -> list[int]:
    """The widths that compute the fewest tokens, filler included, by dynamic programming."""
    counts = np.bincount(sizes.lengths, minlength=max_length + 1)
    rounded = (round_up(int(length), sizes.multiple) for length in np.flatnonzero(counts))
    widths, up_to = sorted({min(width, max_length) for width in rounded}), np.cumsum(counts)

    def tokens(above: int, width: int) -> int:
        return -(-int(up_to[width] - up_to[above]) // batch_size) * batch_size * width

    best = {width: (tokens(0, width), [width]) for width in widths}
    for _ in range(_MOST_BUCKETS - 1):
        best = {
            top: min(
                [best[top]]
                + [(best[w][0] + tokens(w, top), [*best[w][1], top]) for w in widths if w < top],
                key=lambda choice: (choice[0], len(choice[1])),
            )
            for top in widths
        }
    return best[widths[-1]][1]
