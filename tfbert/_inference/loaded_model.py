"""A trained model at work on new data. TensorFlow loads only when the data has been checked."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbert._base.console import counter, say, warn
from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.checkpoint import open_checkpoint
from tfbert._config.run_config import PREPROCESSING
from tfbert._data.batching.tokens import Tokens, chunks
from tfbert._data.columns.choice import positions_hold_text, text_columns
from tfbert._data.columns.examples import Examples, Texts, lacks_text
from tfbert._data.columns.layouts.arrange import arranged
from tfbert._data.columns.token_ids import are_ids, warn_of_bare_ids
from tfbert._data.readers.header import TOKEN_IDS_NAME
from tfbert._data.readers.records import FROM_PYTHON
from tfbert._data.readers.sources import locate, open_source
from tfbert._data.readers.table import SCORING, Chunks, Reading, Table, join
from tfbert._memory.budget import find_budget, require_room_to_load
from tfbert._memory.plan import prediction_tokens
from tfbert._specs.model_spec import trained
from tfbert._specs.tokenized_split import TokenizedSplit
from tfbert._tasks.labelled import named_as
from tfbert._tasks.preprocessor import Preprocessor
from tfbert._tasks.seq2seq import at_limit

if TYPE_CHECKING:
    from tfbert._engine.predictor import Predictor

Records = list[dict[str, Any]]
_FIELDS: tuple[str, ...] = ("label", "labels", "scores", "value", "sentiment")  # of a record
_FIELDS += ("entities", "words", "tags", "output", "hit_limit")


class Inference:
    def __init__(
        self,
        model: str,
        preprocessor: Mapping[str, Any],
        device: str,
        precision: str,
        xla: str,
        revision: str | None = None,
        memory_limit: str | None = None,
    ) -> None:
        """`feeding` has those settings of FEEDING that beat the run's."""
        checkpoint = open_checkpoint(model, revision)
        self.spec, self._usage = trained(checkpoint), checkpoint.usage
        checkpoint.require_precision(precision)
        stored = {name: getattr(self._usage, name) for name in PREPROCESSING}
        if preprocessor.keys() & {"max_length", "long_texts"}:
            stored["overlap"] = None
        self.preprocessor = Preprocessor.choose(
            checkpoint, self.spec.task, {**stored, **preprocessor}
        )
        self.max_length = self.preprocessor.max_length
        self._wanted, self._memory_limit = (device, precision, xla), memory_limit

    @cached_property
    def predictor(self) -> "Predictor":
        require_room_to_load(self.spec.bytes)
        tensors = self.spec.tensors(seed=0)

        from tfbert._engine.generator import predictor_for
        from tfbert._engine.runtime import choose_runtime
        from tfbert._models.build import load_network

        runtime = choose_runtime(*self._wanted, self.spec.takes_float16)
        runtime.announce("pack")
        self.spec.describe()
        budget = find_budget(runtime.device, self._memory_limit, self.spec.bytes)
        tokens = prediction_tokens(self.spec, self.preprocessor, budget)
        with runtime.scope():
            model = load_network(self.spec, tensors, runtime.precision)
        return predictor_for(model, runtime, tokens, self.preprocessor)

    @property
    def reads_pairs(self) -> bool:
        return len(self._usage.text) == 2

    @property
    def reads_single_texts(self) -> bool:
        return len(self._trained_on) == 1

    @property
    def _trained_on(self) -> list[str]:
        """Token ids may hold pairs or not."""
        return [name for name in self._usage.text if not TOKEN_IDS_NAME.fullmatch(name.casefold())]

    def open(
        self,
        data: Any,
        reading: dict[str, Any],
        is_labelled: bool = False,
        columns: tuple[str, ...] = (),
    ) -> Chunks:
        """A file that is unclear by itself is read as the training file was.

        `columns` are those that the user has named, which shows that the file is a table.
        """
        task = self.spec.task
        may_be_lines = not (is_labelled or columns or self.reads_pairs)
        purpose: dict[str, Any] = {
            "splits": SCORING,
            "for_prediction": not is_labelled,
            "wants_words": task.head == "token" and is_labelled,
            "wants_lines": task.head != "text" and may_be_lines,
            "may_be_lines": may_be_lines,
            "model_labels": task.labels,
            "text_names": (*columns, *self._usage.text),
        }
        reading = self._settled_reading | reading | purpose
        try:
            return open_source(data, Reading(**reading))
        except TfbertError as error:
            try:
                return open_source(data, Reading(**self._usage.reading | reading))
            except TfbertError:
                raise error from None

    @property
    def _settled_reading(self) -> dict[str, Any]:
        """What the training file decided for all later ones."""
        stored = self._usage.reading
        settled = {"thousands": stored.get("thousands", "auto")}
        if stored.get("layout") == "prefixed":
            return settled | {"layout": "prefixed"}
        is_published = not self._usage.text
        return settled | {"takes_prefixes": is_published}

    def labelled(self, source: Chunks, text: tuple[str, ...], label: tuple[str, ...]) -> Examples:
        task, table = self.spec.task, join(source())
        known = self._reused(table, self._usage.text), self._reused(table, self._usage.label)
        table = arranged(table, text or known[0], label or known[1], task.head == "token")
        reused_text = () if text else self._reused(table, self._usage.text)
        if positions_hold_text(table, reused_text):  # else the label's position is no guide either
            text = text or reused_text
            label = label or self._reused(table, self._usage.label)
        if not label and task.name == "multilabel":
            label = self._reused(table, list(task.labels))
        examples = named_as(task.select(table, text, label), task.labels)
        for warning in task.input_warnings(table, text_columns(table, examples.text_names)):
            warn(warning)
        self._check(examples.texts, examples.where)
        return examples

    def evaluate(
        self, source: Chunks, text: tuple[str, ...], label: tuple[str, ...]
    ) -> dict[str, Any]:
        task, examples = self.spec.task, self.labelled(source, text, label)
        part = TokenizedSplit.of(examples, task, self.preprocessor)
        say("Data", str(examples))
        with self._predicting(len(part)) as logits:
            found = logits(part.tokens)
        if part.labels and task.head == "target" and (cut := part.labels.truncated.sum()):
            say("Truncated", f"{cut:,} targets, in the loss alone")
        return self.predictor.scores(task, part, found)

    def predict(
        self,
        source: Chunks,
        text: tuple[str, ...],
        id_columns: tuple[str, ...] = (),
        shard: tuple[int, int] = (0, 1),
    ) -> Iterator[Records]:
        """A record for every row. The source is read twice: for its mistakes, and then for work."""
        first = next(source())
        carried = _record_keys(first, id_columns)
        names, columns = first.names, self.text_columns(first, text, id_columns)
        for warning in self.spec.task.input_warnings(first, columns):
            warn(warning)

        def parts() -> Iterator[Table]:
            return (table.with_columns(names) for table in source())

        total = self._survey(parts(), columns, list(carried.values()))
        block, task = _block(total, *shard), self.spec.task

        def records() -> Iterator[Records]:
            with self._predicting(len(block)) as logits:
                for table, rows in _within(block, parts()):
                    some = chunks(tuple(cells[rows] for cells in task.cells(table, columns)))
                    found = (task.records(logits(self.preprocessor.tokens(t)), t) for t in some)
                    yield from _with_ids(found, table, rows, carried)

        return records()

    def text_columns(
        self, table: Table, text: tuple[str, ...], id_columns: tuple[str, ...] = ()
    ) -> list[int]:
        if not text and table.how == FROM_PYTHON and table.names == ("0", "1") and not id_columns:
            text = table.names  # a list of pairs
        reused = () if text else self._reused(table, self._usage.text)
        if reused and positions_hold_text(table, reused):
            text = reused
        return text_columns(table, text or self.spec.task.text_names(table), id_columns)

    def logits(self, texts: Texts) -> Iterator[np.ndarray]:
        with self._predicting(len(texts[0])) as logits:
            yield from (logits(self.preprocessor.tokens(chunk)) for chunk in chunks(texts))

    @contextmanager
    def _predicting(self, total: int) -> Iterator[Callable[[Tokens], np.ndarray]]:
        predictor, truncated, cut = self.predictor, 0, 0

        def logits(tokens: Tokens) -> np.ndarray:
            nonlocal truncated, cut
            found = predictor.logits(tokens, advance)
            truncated += int(tokens.truncated.sum())
            cut += sum(output.hit_limit for output in found) if self.preprocessor.beams else 0
            return found

        with counter("Predicting", total) as advance:
            yield logits
        if truncated:
            say("Truncated", f"{truncated:,} of {total:,} texts, at {self.max_length} tokens")
        if cut:
            warn(at_limit(cut, total, self.preprocessor.max_target_length))

    def _survey(self, parts: Iterator[Table], columns: list[int], carried: list[int]) -> int:
        """Check every row, and return their number."""
        outlines, bare = [], 0
        for part in parts:
            texts = self.spec.task.cells(part, columns)
            bare += self._check(texts, part.at)
            for index in carried:
                part.strings(index)
            faults = {**part.faults, "no text": np.flatnonzero(lacks_text(texts))}
            outlines.append(replace(part, names=(), columns=(), faults=faults))
        whole = join(outlines)
        if len(part.names) > len(columns) or whole.how != FROM_PYTHON:
            names = listing(map(part.name_of, columns))
            say("Data", f"{len(whole):,} rows of {whole.source} ({whole.how}); text: {names}")
        for fault, rows in whole.faults.items():
            if rows.size:
                where = whole.where(rows)
                warn(f"{whole.source} has {fault} in {where}; those results mean nothing.")
        warn_of_bare_ids(whole.source, bare)
        return len(whole)

    def _reused(self, table: Table, names: list[str]) -> tuple[str, ...]:
        """The run's columns, if the table has them. A number holds only in a table of its kind."""
        is_alike = len(table.names) == self._usage.columns
        known = {name.strip().casefold() for name in table.names}
        if all(name.casefold() in known and (is_alike or not name.isdecimal()) for name in names):
            return tuple(names)
        return ()

    def _check(self, texts: Texts, where: Callable[[int], str]) -> int:
        """Return how many rows of token ids lack their start token."""
        if self._trained_on and len(self._trained_on) != len(texts) and not are_ids(texts[0]):
            kind, fix = (
                ("pairs of texts", "two columns")
                if self.reads_pairs
                else ("single texts", "one column")
            )
            raise TfbertError(
                f"this model was trained on {kind}. Give it {fix}, named with --text."
            )
        return self.preprocessor.check(texts, where)


def _record_keys(table: Table, id_columns: tuple[str, ...]) -> dict[str, int]:
    """The index of each column to copy, by its key in the records."""
    indices = dict.fromkeys(table.require(name, "--id") for name in id_columns)
    names = [table.name_of(index) for index in indices]
    keys = {}
    for name, index in zip(names, indices, strict=True):
        key = name
        if name.isdecimal() or name in _FIELDS:
            key = "id" if len(names) == 1 else f"id_{name}"
        while key != name and key in names:
            key += "_"
        keys[key] = index
    return keys


def _with_ids(
    chunks: Iterator[Records], table: Table, rows: slice, keys: dict[str, int]
) -> Iterator[Records]:
    columns = {key: table.strings(index)[rows].to_pylist() for key, index in keys.items()}
    done = 0
    for records in chunks:
        yield [
            {key: cells[row] for key, cells in columns.items()} | record
            for row, record in enumerate(records, start=done)
        ]
        done += len(records)


def require_shard(shard: Any) -> tuple[int, int]:
    """From (K, N), or from "K/N"."""
    parts = shard.split("/") if isinstance(shard, str) else shard
    with suppress(TypeError, ValueError):
        index, count = (int(str(part)) for part in parts)
        if 0 <= index < count:
            return index, count
    raise TfbertError(f"shard is {shard!r}; give K/N, where K counts from 0 to N - 1, as in 0/8.")


def _block(total: int, index: int, count: int) -> range:
    if count > total:
        raise TfbertError(f"there are {count:,} shards for {total:,} rows. Use fewer shards.")
    block = range(total * index // count, total * (index + 1) // count)
    if count > 1:
        say("Shard", f"{index}/{count}: rows {block.start + 1:,} to {block.stop:,}")
    return block


def _within(block: range, tables: Iterator[Table]) -> Iterator[tuple[Table, slice]]:
    passed = 0
    for table in tables:
        if passed + len(table) > block.start:
            yield table, slice(max(0, block.start - passed), block.stop - passed)
        if (passed := passed + len(table)) >= block.stop:
            return


def require_file(data: str) -> None:
    try:
        locate(data)
    except (TfbertError, OSError, ValueError) as error:
        raise TfbertError(f"{error} To predict one text, put it in a list.") from None
