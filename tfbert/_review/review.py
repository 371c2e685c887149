"""One review: of a run's own labels, or of unlabelled data."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._config.config_files import begun_run
from tfbert._config.run_config import RunConfig
from tfbert._contracts.labels import Record
from tfbert._data.columns.assignment import Names
from tfbert._data.columns.examples import lacks_text
from tfbert._data.columns.roles import TEXT_SETTING
from tfbert._data.columns.token_ids import are_ids
from tfbert._data.readers.table import Table, join
from tfbert._inference.inputs import open_data, text_columns
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.scored_examples import usual_id
from tfbert._inference.selection import id_cells, id_keys
from tfbert._review.mislabelled import mislabelled
from tfbert._review.out_of_fold import out_of_fold_outputs
from tfbert._review.records import FIELDS, ReviewedRow, as_record
from tfbert._review.to_label import rows_to_label
from tfbert._settings.rules import whole
from tfbert._tasks.labelled import read_labelled
from tfbert._training.inheritance import EarlierRun

_USUAL_COUNT = 100  # of rows to label
_FOLDS = 3  # unless the run has folds of its own


@dataclass(frozen=True)
class ReviewOptions:
    count: int | None
    text: Names
    id_columns: Names
    reading: dict[str, Any]


class Review(NamedTuple):
    records: list[Record]
    shape: Record  # a record that has all the columns, even if no row is found


def review(model: LoadedModel, data: Any, asked: ReviewOptions) -> Review:
    if not model.task.labels.makes_choices:
        raise TfbertError(
            f"review is for classification, multilabel and tagging, and this is {model.task.name}. "
            f"For its worst rows, use evaluate with {option('report')}."
        )
    if asked.count is not None:
        whole(least=1).check("count", asked.count)
    return _of_own_labels(model, asked) if data is None else _of_new_data(model, data, asked)


def training_config(model: LoadedModel) -> tuple[Path, RunConfig]:
    """Return the run that a model lies in, and its settings."""
    run = model.spec.checkpoint.run
    if run is None:
        raise TfbertError(
            f"{model.spec.checkpoint.source} is no run's folder, so its training rows are unknown. "
            f"Give a run, or unlabelled rows with {option('data')}."
        )
    return run, begun_run(run / "config.yaml", {"download": False})


def folded_config(model: LoadedModel) -> tuple[Path, RunConfig]:
    """Return the run, and the settings that train it again without one fold."""
    run, config = training_config(model)
    if config.teacher:
        raise TfbertError("a student learned from its teacher's labels. Review the teacher's run.")
    if EarlierRun.at(config.model):
        warn(f"the run began from {config.model}, which hides the wrong labels that it learned.")
    return run, replace(config, eval=None, folds=config.folds or _FOLDS, fold=1, tensorboard=False)


def _of_own_labels(model: LoadedModel, asked: ReviewOptions) -> Review:
    if asked.text or asked.reading:
        raise TfbertError(f"columns and reading settings are for {option('data')}. Remove them.")
    run, config = folded_config(model)
    task, examples, _ = read_labelled(config, {})
    ids = _copied_ids(examples.table, asked)
    outputs = out_of_fold_outputs(run, config, task, examples)
    found = mislabelled(task.labels, examples, outputs)
    say("Found", f"a doubtful label in {len(found):,} of {len(examples):,} rows")
    sample = task.labels.spelled(task.labels.predicted(outputs[:1])[0])
    return _review(
        found[: asked.count], ids, ReviewedRow(0, [""] * len(examples.texts), sample, sample, "")
    )


def _of_new_data(model: LoadedModel, data: Any, asked: ReviewOptions) -> Review:
    table = join(open_data(model, data, asked.reading, columns=(*asked.text, *asked.id_columns))())
    ids = _copied_ids(table, asked)
    columns = text_columns(model, table, asked.text, asked.id_columns).under(TEXT_SETTING)
    texts = model.task.columns.cells(table, columns)
    model.check(texts, table.at)
    if are_ids(texts[0]):
        raise TfbertError(f"{table.source} holds token ids, which no one can label. Give texts.")
    names = listing(map(table.name_of, columns))
    say("Data", f"{len(table):,} rows of {table.source}; text: {names}")
    is_usable = ~lacks_text(texts)
    for rows in table.faults.values():
        is_usable[rows] = False
    if not is_usable.any():
        raise TfbertError(f"no row of {table.source} has a text. Check {option('text')}.")
    if not is_usable.all():
        warn(f"{table.source} has no usable text in {table.where(np.flatnonzero(~is_usable))}.")
    rows = np.flatnonzero(is_usable)
    texts = tuple(column.take(rows) for column in texts)
    found = rows_to_label(model, texts, rows, asked.count or _USUAL_COUNT)
    return _review(found, ids, found[0])


def _copied_ids(table: Table, asked: ReviewOptions) -> dict[str, Any]:
    keys = id_keys(table, asked.id_columns or usual_id(table), FIELDS)
    return {key: id_cells(table, index, table.typed(index).type) for key, index in keys.items()}


def _review(found: list[ReviewedRow], ids: dict[str, Any], sample: ReviewedRow) -> Review:
    return Review([as_record(finding, ids) for finding in found], as_record(sample, ids))
