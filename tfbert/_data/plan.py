"""The batch plan: which examples form each step, as a pure function of lengths, seed and epoch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tfbert._data.batch import FILLER, Layout, Step, padded_step, size
from tfbert._data.packing import deal, pack, round_up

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
        dealt = deal(lengths, batch_size)
        layout, self._starts = pack(dealt)
        self._places = _by_length(dealt.ravel())[dealt.size - len(lengths) :]
        self.layouts, self.steps_per_epoch = (layout,), len(dealt)
        self.computed_tokens = size(layout) * len(dealt)

    def epoch(self, number: int) -> Epoch:
        rng = self._rng(number)
        shuffled = rng.permutation(len(self.lengths)).astype(np.int32)
        examples = np.full(self._starts.size, FILLER, np.int32)
        examples[self._places] = shuffled[_by_length(self.lengths[shuffled])]
        order = np.arange(self.steps_per_epoch)
        rng.shuffle(order[: len(self.lengths) // self.batch_size])  # a short step stays last
        steps = examples.reshape(self._starts.shape)[order]
        return Epoch(steps, lambda i: Step(self.layouts[0], steps[i], self._starts[order[i]]))


class BucketPlan(Plan):
    """A shape for each width. Filler rows top up each bucket's last batch."""

    name = "bucket"

    def __init__(self, lengths: np.ndarray, batch_size: int, seed: int, widths: list[int]) -> None:
        super().__init__(lengths, batch_size, seed)
        self.widths = widths
        self._buckets = np.searchsorted(widths, lengths)
        steps = -(-np.bincount(self._buckets, minlength=len(widths)) // batch_size)
        self._step_widths = np.repeat(widths, steps)
        self.layouts = tuple(((batch_size, width),) for width in widths)
        self.steps_per_epoch = int(steps.sum())
        self.computed_tokens = int(self._step_widths.sum()) * batch_size

    def epoch(self, number: int) -> Epoch:
        rng = self._rng(number)
        shuffled = rng.permutation(len(self.lengths)).astype(np.int32)
        buckets = (shuffled[self._buckets[shuffled] == i] for i in range(len(self.widths)))
        filled = [
            np.pad(b, (0, -len(b) % self.batch_size), constant_values=FILLER) for b in buckets
        ]
        order = self._order(rng)
        steps = np.concatenate(filled).reshape(-1, self.batch_size)[order]
        return Epoch(steps, lambda i: padded_step(steps[i], int(self._step_widths[order[i]])))

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self.steps_per_epoch)


class FixedPlan(BucketPlan):
    """Every row padded to the maximum length: one bucket, with its short step last."""

    name = "fixed"

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        return np.arange(self.steps_per_epoch)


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
