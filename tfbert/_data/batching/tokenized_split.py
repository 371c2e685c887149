"""The examples to train on, or those to score on."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tfbert._data.batching.batch import Batch, Step, assemble
from tfbert._data.batching.plan_base import Sizes
from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.examples import Texts


@dataclass(frozen=True)
class TokenizedSplit:
    """Examples with one loss target each. A task whose loss counts tokens has a subclass."""

    tokens: Tokens
    targets: np.ndarray  # one for each example, as its task scores them
    source: Texts
    rows: np.ndarray  # each example's place in `source`
    token_targets: Tokens | None = None  # in a subclass
    weights: np.ndarray | None = None  # of each example in the training loss
    soft_targets: np.ndarray | None = None  # probabilities, which the loss takes in targets' place

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, examples: np.ndarray) -> Self:
        return replace(
            self,
            tokens=self.tokens.take(examples),
            targets=self.targets[examples],
            rows=self.rows[examples],
            token_targets=self.token_targets.take(examples) if self.token_targets else None,
            weights=None if self.weights is None else self.weights[examples],
            soft_targets=None if self.soft_targets is None else self.soft_targets[examples],
        )

    def sizes(self, multiple: int = 1) -> Sizes:
        return Sizes(self.tokens.lengths, multiple, self.tokens.window, parts=self.tokens.parts)

    def batch(self, step: Step) -> tuple[Batch, np.ndarray]:
        """Return one step's model inputs and loss targets."""
        batch, targets = self._inputs_and_targets(step)
        if self.weights is not None:
            batch = batch._replace(weights=self.weights[step.examples])
        return batch, targets

    def _inputs_and_targets(self, step: Step) -> tuple[Batch, np.ndarray]:
        return assemble(self.tokens, step), self._loss_targets[step.examples]

    @property
    def _loss_targets(self) -> np.ndarray:
        return self.targets if self.soft_targets is None else self.soft_targets

    def repeatable(self) -> Self:
        """Return a split that draws nothing anew in each epoch, so that parity can share it."""
        return self

    def reference_targets(self) -> list[Any]:
        """Return the targets of `repeatable`, as plain values for parity's reference."""
        return self._loss_targets.tolist()

    @property
    def is_plain(self) -> bool:
        """Whether an example is nothing but its tokens and one target."""
        return type(self) is TokenizedSplit and self.weights is None and self.soft_targets is None

    @property
    def truncated_targets(self) -> int:
        return 0

    @property
    def target_arrays(self) -> tuple[np.ndarray, ...]:
        """All that the loss reads of the labels."""
        if self.token_targets:
            return self.token_targets.ids, self.token_targets.lengths
        return (self._loss_targets,)

    def fingerprint(self, spell_target: Callable[[Any], Any]) -> str:
        """Return a hash of the texts and labels, in any order, which holds across models."""
        columns = [column.take(self.rows).to_pylist() for column in self.source]
        examples = zip(*columns, map(spell_target, self.targets), strict=True)
        lines = sorted(repr(example).encode() for example in examples)
        return hashlib.sha256(b"\n".join(lines)).hexdigest()[:16]

    def digest(self, salt: str = "") -> str:
        """Return a hash of exactly what the model is given."""
        tokens = self.tokens
        digest = hashlib.sha256(salt.encode())
        for array in (tokens.ids, tokens.starts, tokens.lengths, tokens.first_lengths):
            digest.update(np.ascontiguousarray(array).data)
        weights = () if self.weights is None else (self.weights,)
        for array in (*self.target_arrays, *weights):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]
