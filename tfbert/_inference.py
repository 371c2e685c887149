"""A trained model at work on new data. TensorFlow loads only when the data has been checked."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbert._checkpoints.checkpoint import open_checkpoint
from tfbert._checkpoints.head import trained
from tfbert._console import counter, say, warn
from tfbert._data.columns import text_columns
from tfbert._data.examples import Texts, describe, is_blank, select_examples
from tfbert._data.sources import locate, read_table
from tfbert._data.table import Reading, Table
from tfbert._data.tokens import chunks, tokenize
from tfbert._errors import TfbertError, listing

if TYPE_CHECKING:
    from tfbert._engine.predictor import Predictor


class Inference:
    def __init__(
        self, model: str, max_length: int | None, device: str, precision: str, xla: str
    ) -> None:
        self._checkpoint = checkpoint = open_checkpoint(model)
        self.start, self._usage = trained(checkpoint), checkpoint.usage
        self._max_length = checkpoint.max_length(max_length or self._usage.max_length)
        self._tokenizer = checkpoint.tokenizer.cut_at(self._max_length)
        self._wanted = device, precision, xla

    @cached_property
    def predictor(self) -> "Predictor":
        tensors = self.start.tensors(seed=0)

        from tfbert._engine.predictor import Predictor, load_classifier
        from tfbert._engine.runtime import choose_runtime

        runtime = choose_runtime(*self._wanted)
        runtime.announce("pack")
        self.start.describe()
        with runtime.scope():
            return Predictor(load_classifier(self.start, tensors, runtime.precision), runtime)

    @property
    def reads_pairs(self) -> bool:
        return len(self._usage.text) == 2

    def read(self, data: Any, reading: dict[str, Any]) -> Table:
        """A file that is unclear by itself is read as the training file was."""
        try:
            return read_table(data, Reading(**reading))
        except TfbertError as error:
            try:
                return read_table(data, Reading(**self._usage.reading | reading))
            except TfbertError:
                raise error from None

    def evaluate(
        self, table: Table, text: tuple[str, ...], label: tuple[str, ...]
    ) -> dict[str, Any]:
        task = self.start.task
        label = label or self._reused(table, self._usage.label)
        if not label and task.name == "multilabel":
            label = self._reused(table, list(task.labels))
        text = text or self._reused(table, self._usage.text)
        examples = select_examples(table, text, label, task.holds_lists)
        targets = task.targets(examples)
        self._check_pairing(examples.texts)
        describe("Data", examples)
        logits = np.concatenate(list(self.logits(examples.texts)))

        from tfbert._engine.predictor import score

        return score(task, logits, targets)

    def predict(self, table: Table, text: tuple[str, ...]) -> Iterator[list[dict[str, Any]]]:
        """A record for every row, a chunk at a time. Mistakes are raised at once."""
        columns = text_columns(table, text or self._reused(table, self._usage.text))
        texts = tuple(table.strings(index) for index in columns)
        self._check_pairing(texts)
        if len(table.names) > len(columns) or table.lines is not None:
            names = listing(map(table.name_of, columns))
            say("Data", f"{len(table):,} rows of {table.source} ({table.how}); text: {names}")
        if (blank := np.flatnonzero(np.any([is_blank(t) for t in texts], axis=0))).size:
            warn(f"{table.source} has no text in {table.where(blank)}; those results mean nothing.")
        return map(self.start.task.records, self.logits(texts))

    def logits(self, texts: Texts) -> Iterator[np.ndarray]:
        predictor, truncated, total = self.predictor, 0, len(texts[0])
        with counter("Predicting", total) as advance:
            for chunk in chunks(texts):
                tokens = tokenize(self._tokenizer, chunk)
                truncated += int(tokens.truncated.sum())
                yield predictor.logits(tokens, advance)
        if truncated:
            say("Truncated", f"{truncated:,} of {total:,} texts, at {self._max_length} tokens")

    def _reused(self, table: Table, names: list[str]) -> tuple[str, ...]:
        """The run's columns, if the table has them. A number holds only in a table of its kind."""
        is_alike = len(table.names) == self._usage.columns
        known = {name.strip().casefold() for name in table.names}
        if all(name.casefold() in known and (is_alike or not name.isdecimal()) for name in names):
            return tuple(names)
        return ()

    def _check_pairing(self, texts: Texts) -> None:
        if self._usage.text and len(self._usage.text) != len(texts):
            kind, fix = (
                ("pairs of texts", "two columns")
                if self.reads_pairs
                else ("single texts", "one column")
            )
            raise TfbertError(
                f"this model was trained on {kind}. Give it {fix}, named with --text."
            )
        if len(texts) == 2:
            self._checkpoint.max_length(self._max_length, pairs=True)


def require_file(data: str) -> None:
    try:
        locate(data)
    except (TfbertError, OSError) as error:
        raise TfbertError(f"{error} To predict one text, put it in a list.") from None
