"""The examples to train on, or those to score on."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from tfbert._data.batching.batch import Batch, Step, assemble, laid_out
from tfbert._data.batching.plan import Sizes
from tfbert._data.batching.targets import assemble_targets
from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.examples import Examples, Texts
from tfbert._data.columns.token_ids import IGNORED, warn_of_bare_ids
from tfbert._tasks import Task
from tfbert._tasks.preprocessor import Preprocessor


@dataclass(frozen=True)
class TokenizedSplit:
    tokens: Tokens
    targets: np.ndarray  # one for each example, as its task scores them
    source: Texts
    rows: np.ndarray  # each example's place in `source`
    labels: Tokens | None = None  # where the loss counts tokens: tags, or a decoder's targets

    @classmethod
    def of(
        cls, examples: Examples, task: Task, preprocessor: Preprocessor, keep: bool = False
    ) -> Self:
        """With `keep`, token ids go to the cache."""
        warn_of_bare_ids(examples.table.source, preprocessor.check(examples.texts, examples.where))
        targets, tokens = task.targets(examples), preprocessor.tokens(examples.texts, keep)
        labels, targets = preprocessor.labels(tokens, targets, examples.where, keep)
        return cls(tokens, targets, examples.texts, np.arange(len(examples)), labels)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> "TokenizedSplit":
        labels = self.labels and self.labels.take(rows)
        return TokenizedSplit(
            self.tokens.take(rows), self.targets[rows], self.source, self.rows[rows], labels
        )

    def sizes(self, multiple: int = 1) -> Sizes:
        targets = self.labels.lengths if self.labels and self.tokens.words is None else None
        return Sizes(self.tokens.lengths, multiple, self.tokens.window, targets)

    def batch(self, step: Step) -> tuple[Batch, np.ndarray]:
        """With what the loss compares the model's logits to."""
        batch = assemble(self.tokens, step)
        if self.labels is None:
            return batch, self.targets[step.examples]
        if step.target is None:
            return batch, laid_out(self.labels, step, IGNORED)
        side, labels = assemble_targets(self.labels, step)
        return batch._replace(target=side), labels

    @property
    def supervision(self) -> tuple[np.ndarray, ...]:
        return (self.labels.ids, self.labels.lengths) if self.labels else (self.targets,)

    def fingerprint(self, task: Task) -> str:
        """Of the texts and labels themselves, in any order. So it holds across models."""
        labels = map(task.spelled, self.targets)
        labels = map(sorted, labels) if task.name == "multilabel" else labels
        columns = (column.take(self.rows).to_pylist() for column in self.source)
        rows = sorted(repr(row).encode() for row in zip(*columns, labels, strict=True))
        return hashlib.sha256(b"\n".join(rows)).hexdigest()[:16]

    def digest(self, salt: str = "") -> str:
        tokens, digest = self.tokens, hashlib.sha256(salt.encode())
        for array in (tokens.ids, tokens.starts, tokens.lengths, tokens.first_lengths):
            digest.update(np.ascontiguousarray(array).data)
        for array in self.supervision:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]
