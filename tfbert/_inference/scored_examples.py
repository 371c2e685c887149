"""A loaded model's outputs for labelled examples, and their scores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfbert._base.console import caveat, say
from tfbert._base.errors import listing
from tfbert._contracts.task import Task
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.columns.assignment import Names
from tfbert._data.columns.examples import Examples, objects
from tfbert._data.readers.table import Table
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.scoring import loss_sum, scores_from
from tfbert._reports.mistake_sections import Scored

_NEVER = -1e4  # the logit of a label that the model lacks


def scored_with_all_labels(
    model: LoadedModel, examples: Examples
) -> tuple[Task, Scored, dict[str, Any]]:
    """The task that comes back has the data's labels too. The model never chooses those."""
    task = model.task.for_data(examples)
    if task != model.task:
        model = model.variant(task)
    labels = task.labels
    lacking = labels.lacking(examples)
    if lacking:
        caveat(
            f"{model.spec.checkpoint.source} lacks the labels {listing(lacking)}, so it gets all "
            "of those wrong. If one is a slip, correct it."
        )
        thresholds = labels.thresholds + (0.5,) * len(lacking) if labels.thresholds else ()
        task = task.with_labels(names=labels.names + lacking, thresholds=thresholds)
    return task, *scored_examples(model, examples, task)


def scored_examples(
    model: LoadedModel, examples: Examples, task: Task | None = None
) -> tuple[Scored, dict[str, Any]]:
    task = task or model.task
    examples.describe(say)
    examples = model.preprocessor.in_blocks(examples)
    split = model.preprocessor.tokenize_split(examples, task.labels.targets(examples))
    with model.predicting(len(split)) as predict:
        outputs = predict(split.tokens)
    if split.truncated_targets:
        say("Truncated", f"{split.truncated_targets:,} targets, in the loss alone")
    lacking = len(task.labels) - len(model.task.labels)
    if lacking:
        outputs = _widened(outputs, lacking)
    return Scored(split, outputs, task.columns.as_text), scores_of(model, task, split, outputs)


def scores_of(
    model: LoadedModel, task: Task, split: TokenizedSplit, outputs: np.ndarray
) -> dict[str, Any]:
    """A label that the model lacks has an infinite loss, so the loss is then undefined."""
    loss = (0.0, 0.0)
    if len(task.labels) == len(model.task.labels):
        loss = loss_sum(task, model.predictor, split, outputs)
    return scores_from(task, split, outputs, loss)


def _widened(outputs: np.ndarray, count: int) -> np.ndarray:
    if outputs.dtype == object:
        return objects([_widened(own, count) for own in outputs])
    return np.pad(outputs, ((0, 0), (0, count)), constant_values=_NEVER)


def usual_id(table: Table) -> Names:
    """Return the column that names a table's rows, if it plainly has one."""
    return tuple(name for name in ("id", "idx") if table.find(name) is not None)[:1]


def row_names(examples: Examples, id_columns: Names) -> Callable[[int], str]:
    """Return what names an example: its ids, or else its place in the file."""
    table = examples.table
    columns = [table.strings(table.require(name, "id")) for name in id_columns or usual_id(table)]

    def id_of(example: int) -> str:
        row = examples.rows[example]
        return ", ".join(column[row].as_py() for column in columns) or table.where([row])

    return id_of
