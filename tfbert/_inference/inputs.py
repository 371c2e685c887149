"""Data for a trained model, read as its training data was."""

from dataclasses import replace
from typing import Any

from tfbert._base.errors import TfbertError
from tfbert._contracts.task import Task
from tfbert._data.columns.assignment import Assignment
from tfbert._data.columns.examples import Examples
from tfbert._data.columns.layouts.arrange import arranged
from tfbert._data.columns.positions import positions_hold_text
from tfbert._data.readers.records import FROM_PYTHON
from tfbert._data.readers.sources import locate, open_source
from tfbert._data.readers.table import SCORING, Chunks, Reading, Table, join
from tfbert._inference.loaded_model import LoadedModel
from tfbert._tasks.labelled import with_class_names
from tfbert._tasks.soft_labels import with_soft_labels


def open_data(
    model: LoadedModel,
    data: Any,
    reading: dict[str, Any],
    is_labelled: bool = False,
    columns: tuple[str, ...] = (),
) -> Chunks:
    """A file that is unclear by itself is read as the training file was.

    `columns` are those that the user has named, which shows that the file is a table.
    """
    task = model.task
    needs_table = (is_labelled and task.columns.has_labels) or model.reads_pairs
    may_be_lines = not (needs_table or columns)
    purpose: dict[str, Any] = {
        "splits": SCORING,
        "for_prediction": not is_labelled,
        "wants_words": task.columns.reads_words and is_labelled,
        "wants_lines": task.columns.prefers_lines and may_be_lines,
        "may_be_lines": may_be_lines,
        "model_labels": task.labels.names,
        "text_names": (*columns, *model.trained_as.text),
    }
    reading = _settled_reading(model) | reading | purpose
    try:
        return open_source(data, Reading(**reading))
    except TfbertError as error:
        try:
            return open_source(data, Reading(**model.trained_as.reading | reading))
        except TfbertError:
            raise error from None


def _settled_reading(model: LoadedModel) -> dict[str, Any]:
    """Return what the training file decided for all later ones."""
    stored = model.trained_as.reading
    settled = {name: stored[name] for name in ("thousands", "largest_score") if name in stored}
    if stored.get("layout") == "prefixed":
        return settled | {"layout": "prefixed"}
    is_published = not model.trained_as.text
    return settled | {"takes_prefixes": is_published}


def labelled_examples(
    model: LoadedModel,
    source: Chunks,
    text: tuple[str, ...],
    label: tuple[str, ...],
    task: Task | None = None,
) -> Examples:
    """Select examples by the given columns, or else by those of the training file."""
    task = task or model.task
    table = join(source())
    group = model.trained_as.reading.get("group")
    if group and not table.reading.group and _reused(model, table, [group]):
        table = replace(table, reading=replace(table.reading, group=group))
    table = arranged(
        table,
        text or _reused(model, table, model.trained_as.text),
        label or _reused(model, table, model.trained_as.label),
        task.columns.reads_words,
    )
    reused_text = () if text else _reused(model, table, model.trained_as.text)
    if positions_hold_text(table, reused_text):  # else the label's position is no guide either
        text = text or reused_text
        label = label or _reused(model, table, model.trained_as.label)
    label = label or _reused(model, table, list(task.labels.column_names))
    examples = task.columns.select(table, text, label)
    examples = with_soft_labels(examples, task.name, task.labels.numbered)
    examples = with_class_names(examples, task.labels.names)
    task.columns.check_inputs(table, [table.require(examples.text_names[0], "text")])
    model.check(examples.texts, examples.where)
    return examples


def text_columns(
    model: LoadedModel,
    table: Table,
    text: tuple[str, ...],
    id_columns: tuple[str, ...] = (),
    wants_one: bool = False,
) -> Assignment:
    if not text and table.how == FROM_PYTHON and table.names == ("0", "1") and not id_columns:
        text = table.names  # a list of pairs
    reused = () if text else _reused(model, table, model.trained_as.text[:2])
    if reused and not wants_one and positions_hold_text(table, reused):
        text = reused
    return model.task.columns.to_predict(table, text, id_columns)


def _reused(model: LoadedModel, table: Table, names: list[str]) -> tuple[str, ...]:
    """Return the run's columns, if the table has them. Numbers hold only in a similar table."""
    is_alike = len(table.names) == model.trained_as.columns
    known = {name.strip().casefold() for name in table.names}
    if all(name.casefold() in known and (is_alike or not name.isdecimal()) for name in names):
        return tuple(names)
    return ()


def require_file(data: str) -> None:
    try:
        locate(data)
    except (TfbertError, OSError, ValueError) as error:
        raise TfbertError(f"{error} To predict one text, put it in a list.") from None
