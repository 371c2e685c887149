"""The batch plan: which examples form each step, as a pure function of lengths, seed and epoch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

import numpy as np

from tfbert._data.batch import FILLER, Layout, Step, padded_step, size
from tfbert._data.packing import deal, pack, round_up, share_out

_MOST_BUCKETS = 4  # each costs a compilation


@dataclass(frozen=True)
class Epoch:
    examples: np.ndarray  # [steps, batch size]
    step: Callable[[int], Step]


class Plan(ABC):
    """Every example is in exactly one step of each epoch."""

    name: str
    layouts: tuple[Layout, ...]
    steps_per_epoch: int
    computed_tokens: int  # in an epoch, padding included

    def __init__(self, lengths: np.ndarray, batch_size: int, seed: int) -> None:
        self.lengths, self.batch_size, self._seed = lengths, batch_size, seed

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
        return int(self.lengths.sum()) / self.computed_tokens

    def _rng(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, epoch])


class PackPlan(Plan):
    """One shape. Lengths are packed once; an epoch decides which text of a length goes where."""

    name = "pack"

    def __init__(self, lengths: np.ndarray, batch_size: int, seed: int) -> None:
        super().__init__(lengths, batch_size, seed)
        self._dealt = dealt = deal(lengths, batch_size)
        self._places = _by_length(dealt.ravel())[dealt.size - len(lengths) :]
        self.steps_per_epoch = len(dealt)
        self._lay_out(1)

    def _lay_out(self, parts: int) -> None:
        self._slots = share_out(self._dealt, parts)
        lengths = _picked(self._dealt, self._slots, 0)
        layout, starts = pack(lengths)
        self._starts = starts.reshape(self._slots.shape)
        self.layouts, self.computed_tokens = (layout,), size(layout) * len(lengths)

    def _split(self, parts: int) -> "PackPlan":
        plan = copy(self)
        plan._lay_out(parts)
        return plan

    def epoch(self, number: int) -> Epoch:
        rng = self._rng(number)
        shuffled = rng.permutation(len(self.lengths)).astype(np.int32)
        examples = np.full(self._dealt.size, FILLER, np.int32)
        examples[self._places] = shuffled[_by_length(self.lengths[shuffled])]
        order = np.arange(len(self._dealt))
        # A short step stays last.
        rng.shuffle(order[: len(self.lengths) // self._dealt.shape[1]])
        steps = _picked(examples.reshape(self._dealt.shape)[order], self._slots[order], FILLER)
        starts = self._starts[order].reshape(steps.shape)
        return Epoch(steps, lambda i: Step(self.layouts[0], steps[i], starts[i]))


def _picked(steps: np.ndarray, slots: np.ndarray, empty: int) -> np.ndarray:
    """[steps * parts, slots in a part]. The slot after a step's last is `empty`."""
    padded = np.pad(steps, ((0, 0), (0, 1)), constant_values=empty)
    picked = np.take_along_axis(padded, slots.reshape(len(steps), -1), axis=1)
    return picked.reshape(-1, slots.shape[2])


class BucketPlan(Plan):
    """A shape for each width. Filler rows top up each bucket's last batch."""

    name = "bucket"

    def __init__(self, lengths: np.ndarray, batch_size: int, seed: int, widths: list[int]) -> None:
        super().__init__(lengths, batch_size, seed)
        self.widths, self._whole_step, self._parts = widths, batch_size, 1
        self._buckets = np.searchsorted(widths, lengths)
        steps = -(-np.bincount(self._buckets, minlength=len(widths)) // batch_size)
        self._step_widths = np.repeat(widths, steps)
        self.layouts = tuple(((batch_size, width),) for width in widths)
        self.steps_per_epoch = int(steps.sum())
        self.computed_tokens = int(self._step_widths.sum()) * batch_size

    def _split(self, parts: int) -> "BucketPlan":
        plan, rows = copy(self), -(-self.batch_size // parts)
        plan._parts, plan.layouts = parts, tuple(((rows, width),) for width in self.widths)
        plan.computed_tokens = int(self._step_widths.sum()) * rows * parts
        return plan

    def epoch(self, number: int) -> Epoch:
        rng, whole = self._rng(number), self._whole_step
        shuffled = rng.permutation(len(self.lengths)).astype(np.int32)
        buckets = (shuffled[self._buckets[shuffled] == i] for i in range(len(self.widths)))
        filled = [np.pad(b, (0, -len(b) % whole), constant_values=FILLER) for b in buckets]
        order = self._order(rng)
        steps = np.concatenate(filled).reshape(-1, whole)[order]
        spare = (0, 0), (0, self.batch_size * self._parts - whole)
        steps = np.pad(steps, spare, constant_values=FILLER).reshape(-1, self.batch_size)
        widths = np.repeat(self._step_widths[order], self._parts)
        return Epoch(steps, lambda i: padded_step(steps[i], int(widths[i])))

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(len(self._step_widths))


class FixedPlan(BucketPlan):
    """Every row padded to the maximum length: one bucket, with its short step last."""

    name = "fixed"

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        return np.arange(len(self._step_widths))


def make_plan(
    batching: str, lengths: np.ndarray, batch_size: int, max_length: int, seed: int
) -> Plan:
    if batching == "fixed":
        return FixedPlan(lengths, batch_size, seed, [max_length])
    if batching == "bucket":
        return BucketPlan(
            lengths, batch_size, seed, _bucket_widths(lengths, batch_size, max_length)
        )
    return PackPlan(lengths, batch_size, seed)


def _by_length(lengths: np.ndarray) -> np.ndarray:
    # On 16-bit keys NumPy's stable sort is a radix sort, which is linear.
    small = lengths.max() < 2**16
    return np.argsort(lengths.astype(np.uint16) if small else lengths, kind="stable")


def _bucket_widths(lengths: np.ndarray, batch_size: int, max_length: int) -> list[int]:
    """The widths that compute the fewest tokens, filler included, by dynamic programming."""
    widths = sorted(
        {min(round_up(int(n)), max_length) for n in np.flatnonzero(np.bincount(lengths))}
    )
    up_to = np.cumsum(np.bincount(lengths, minlength=max_length + 1))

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
