"""What every batch plan is given, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from tfbert._data.batching.batch import Layout, Step, TargetLayout
from tfbert._data.batching.packing import MULTIPLE, ceiling_divide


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
    parts: np.ndarray | None = None  # as in Tokens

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
        self.sizes = sizes
        self.batch_size = batch_size
        self._seed = seed
        self.targets: dict[Layout, TargetLayout] = {}

    def epoch(self, number: int) -> Epoch:
        epoch = self._epoch(number)
        seeds = (self._seed, number)
        return Epoch(epoch.examples, lambda index: replace(epoch.step(index), seeds=seeds))

    @abstractmethod
    def _epoch(self, number: int) -> Epoch: ...

    @abstractmethod
    def _lay_out(self, micro_batches: int) -> None:
        """Set the layouts and the computed tokens, for steps that are split so many ways."""

    def split(self, micro_batches: int) -> "Plan":
        """Return the same steps, each as so many consecutive smaller ones."""
        if micro_batches == 1:
            return self
        plan = copy(self)
        plan._lay_out(micro_batches)
        plan.batch_size = ceiling_divide(self.batch_size, micro_batches)
        plan.steps_per_epoch = self.steps_per_epoch * micro_batches
        return plan

    @property
    def real_token_share(self) -> float:
        return int(self.sizes.totals.sum()) / self.computed_tokens

    def _rng(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, epoch])
