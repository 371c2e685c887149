"""Rows of the user's own, to check an export on."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._config.config_files import begun_run
from tfbert._contracts.task import Task
from tfbert._data.batching.words import Spans, spelled_out
from tfbert._data.columns.assignment import NoLabel
from tfbert._data.columns.examples import Examples, Texts
from tfbert._data.columns.roles import TEXT_SETTING
from tfbert._data.columns.token_ids import are_ids
from tfbert._data.readers.table import is_list, join
from tfbert._inference.inputs import labelled_examples, open_data, text_columns
from tfbert._inference.loaded_model import LoadedModel
from tfbert._tasks.holdout import held_out
from tfbert._tasks.labelled import read_labelled
from tfbert.export._probes import Example

_MOST_ROWS = 2000


@dataclass(frozen=True)
class Data:
    """What the user gave to check on, and how to read it."""

    source: Any
    text: tuple[str, ...]
    label: tuple[str, ...]
    reading: dict[str, Any]


@dataclass(frozen=True)
class Rows:
    examples: list[Example]
    targets: np.ndarray | None
    words: tuple[Spans, ...] = ()  # of texts that were given as words


def given_rows(model: LoadedModel, data: Data) -> Rows:
    source = open_data(model, data.source, data.reading, columns=(*data.text, *data.label))
    columns = model.task.columns
    if not model.task.gives_vectors:
        with suppress(NoLabel):
            return _labelled(labelled_examples(model, source, data.text, data.label), model.task)
    table = join(source())
    texts = columns.cells(table, text_columns(model, table, data.text).under(TEXT_SETTING))
    texts = texts[:1] if model.task.gives_vectors else texts
    return _sample(table.source, texts, None, np.arange(len(table)))


def _labelled(examples: Examples, task: Task, among: np.ndarray | None = None) -> Rows:
    among = np.arange(len(examples)) if among is None else among
    if task.gives_vectors:  # an export embeds one text at a time
        return _sample(examples.table.source, examples.texts[:1], None, among)
    targets = task.labels.targets(examples) if task.outputs_are_logits else None
    return _sample(examples.table.source, examples.texts, targets, among)


def _sample(source: str, texts: Texts, targets: np.ndarray | None, among: np.ndarray) -> Rows:
    if are_ids(texts[0]):
        raise TfbertError(f"{source} holds token ids. Give {option('data')} a file of texts.")
    chosen = np.sort(np.random.default_rng(0).permutation(among)[:_MOST_ROWS])
    say("Data", f"checking on {len(chosen):,} of {len(among):,} rows of {source}")
    columns = [column.take(chosen).to_pylist() for column in texts]
    targets = None if targets is None else targets[chosen]
    if not is_list(texts[0]):
        return Rows(list(zip(*columns, strict=True)), targets)
    joined, words = zip(*map(spelled_out, columns[0]), strict=True)
    return Rows([(text,) for text in joined], targets, words)


def eval_rows(run: Path, task: Task) -> Rows | None:
    """Return the rows that a run was scored on, if its files are still there."""
    try:
        config = begun_run(run / "config.yaml", {"download": False})
        first_task, train, scored = read_labelled(config, {}, tell=lambda topic, text: None)
        if scored or not config.holdout:
            return _labelled(scored, task) if scored else None
        labels = first_task.labels
        return _labelled(train, task, held_out(config, labels, train, labels.targets(train)).eval)
    except TfbertError as error:
        warn(f"the run's own data cannot be used for the check: {error}")
        return None
