"""A config's labelled files, and the task that they set."""

from dataclasses import replace
from typing import Any, NamedTuple

from tfbert._base.console import Tell, say
from tfbert._base.errors import TfbertError, clip
from tfbert._base.options import option
from tfbert._contracts.columns import Columns
from tfbert._contracts.label_names import by_name, key
from tfbert._contracts.task import Task
from tfbert._data.columns.assignment import NO_LABEL, NoLabel
from tfbert._data.columns.examples import Examples, select_examples
from tfbert._data.columns.layouts.arrange import arranged
from tfbert._data.columns.positions import positions_hold_text
from tfbert._data.columns.profiles import profile
from tfbert._data.readers.encoding import find_encoding
from tfbert._data.readers.file import open_file
from tfbert._data.readers.sources import locate, read_table
from tfbert._data.readers.table import SCORING, Reading, Table
from tfbert._settings.shared import READING, Settings
from tfbert._tasks.detect import detect_task
from tfbert._tasks.lists import look_like_lists
from tfbert._tasks.registry import all_tasks, asked_task, task_named
from tfbert._tasks.retrieval import NEGATIVES
from tfbert._tasks.soft_labels import with_soft_labels


class LabelledData(NamedTuple):
    task: Task
    train: Examples
    eval: Examples | None


def reading_of(config: Settings) -> Reading:
    given = {name: getattr(config, name) for name in READING}
    asked = asked_task(config.task)
    columns = asked.columns if asked else Columns()
    may_be_lines = len(config.text) < 2 and not columns.has_labels
    return Reading(
        **given,
        wants_words=columns.reads_words,
        may_be_lines=may_be_lines,
        mines_negatives=bool(config.mine_negatives),
    )


def read_labelled(config: Settings, tables: dict[str, Table], tell: Tell = say) -> LabelledData:
    """Read `train`, and `eval` if it is given. `tables` stand in for their files."""
    task, train = _read_train(config, tables.get("train"))
    return with_eval(config, tables, task, train, tell)


def with_eval(
    config: Settings, tables: dict[str, Table], task: Task, train: Examples, tell: Tell
) -> LabelledData:
    """Describe the training examples, and read `eval` in the same way if it is given."""
    train.describe(tell)
    tell("Task", ", ".join(filter(None, (task.name, task.labels.describe()))))
    settled: dict[str, Any] = task.columns.settled_reading(train)
    if settled.get("layout") == "prefixed":
        first = clip(repr(train.texts[0][0].as_py()))
        tell("Prefix", f"each source follows its row's prefix, as in {first}")
    if not config.eval:
        return LabelledData(task, train, None)

    reading = replace(
        reading_of(config),
        **settled,
        splits=SCORING,
        wants_words=task.columns.reads_words,
        model_labels=task.labels.names,
        label_names=train.table.reading.label_names,
    )
    scored = _select_like(train, task, config, _table(tables.get("eval"), config.eval, reading))
    scored.describe(tell, "Eval")
    _check_eval(task, train, scored)
    return LabelledData(task, train, scored)


def with_class_names(examples: Examples, labels: tuple[str, ...]) -> Examples:
    """Use a data set's own names for its classes if they are among `labels`, else its numbers."""
    own = examples.class_names
    if own and None not in by_name(labels, own):
        return examples.with_class_names()
    return examples


def _read_train(config: Settings, given: Table | None) -> tuple[Task, Examples]:
    names = _label_names(config.label_names)
    kind = asked_task(config.task)
    table = _table(given, config.train, replace(reading_of(config), label_names=names))
    table = arranged(table, config.text, config.label, kind.columns.reads_words if kind else None)
    if kind is None:
        by_form = (
            task for task in all_tasks() if task.columns.claims(table, config.text, config.label)
        )
        kind = next(by_form, None)
    if kind:
        train = kind.columns.select(table, config.text, config.label)
    else:
        train = select_examples(table, config.text, config.label, look_like_lists)

    train = with_soft_labels(train, kind.name if kind else "auto", bool(names))
    if train.probabilities:
        kind = kind or task_named("classification")

    keeps_numbers = table.keeps_numbers or (kind and not kind.columns.takes_class_names)
    own_names = () if names or keeps_numbers else train.class_names
    train = with_class_names(train, names or own_names)
    if train.label_source and not train.labels:  # the names have served to make the examples
        names = ()
    by_labels = next((task for task in all_tasks() if task.claims(train, config.task)), None)
    task = (by_labels or kind or detect_task(train)).learn(train, names)
    are_distinct = len(set(map(key, own_names))) == len(own_names)
    if own_names and are_distinct and None not in by_name(own_names, task.labels.names):
        task = task.with_labels(names=own_names)  # all of the data set's classes, in its order
    return task, train


def _select_like(train: Examples, task: Task, config: Settings, table: Table) -> Examples:
    """Select a table's examples by the training file's columns, where it has those."""
    train_label = train.label_names
    table = arranged(
        table,
        _if_present(train.text_names, table, otherwise=()),
        _if_present(train_label, table, otherwise=()),
        task.columns.reads_words,
    )
    # Data for search may have negatives or scores in only one of the files.
    can_differ = NEGATIVES in task.columns.roles
    text = _if_present(train.text_names, table, otherwise=() if can_differ else config.text)
    label = _if_present(train_label, table, otherwise=() if can_differ else config.label)
    if config.label == NO_LABEL and text:
        label = NO_LABEL
    if _has_other_order(table, train, text):
        text = ()
        label = ()
    try:
        examples = task.columns.select(table, text, label)
        examples = with_soft_labels(examples, task.name, task.labels.numbered)
        return with_class_names(examples, task.labels.names)
    except NoLabel as error:  # only the training file may lack labels, in a preview
        raise TfbertError(str(error)) from None


def _check_eval(task: Task, train: Examples, scored: Examples) -> None:
    table = scored.table
    first_text = table.require(scored.text_names[0], "text")
    task.columns.check_inputs(table, [first_text])
    if task.columns.joins_texts and len(scored.texts) != len(train.texts):
        raise TfbertError(
            f"{table.source} has {len(scored.texts)} text columns and {train.table.source} has "
            f"{len(train.texts)}. Give both files the same columns, and name them with "
            f"{option('text')}."
        )
    task.for_data(scored).labels.targets(scored)  # a wrong label is named before any download


def _table(given: Table | None, source: str, reading: Reading) -> Table:
    return read_table(source, reading) if given is None else replace(given, reading=reading)


def _has_other_order(table: Table, train: Examples, text: tuple[str, ...]) -> bool:
    """Return whether `table` holds something else where the training file has its sentences."""
    if table.reading.layout == "plain" or text != train.text_names:
        return False
    columns = [train.table.require(name, "text") for name in train.text_names]
    has_sentences = all(profile(train.table, index).is_prose for index in columns)
    return has_sentences and not positions_hold_text(table, text)


def _if_present(
    names: tuple[str, ...], table: Table, otherwise: tuple[str, ...]
) -> tuple[str, ...]:
    return names if all(table.find(name) is not None for name in names) else otherwise


def _label_names(given: tuple[str, ...]) -> tuple[str, ...]:
    if len(given) == 1:
        paths = locate(given[0])
        if len(paths) != 1 or not paths[0].is_file():
            raise TfbertError(f"label_names is {given[0]!r}; give names, or one file of them.")
        file = open_file(paths[0])
        with file.text(find_encoding(file, None)) as text:
            given = tuple(line.strip() for line in text.read().strip().splitlines())
    if len(set(map(key, given))) < len(given) or "" in given:
        raise TfbertError(
            "label_names repeats a name or has an empty one. Give each label its own."
        )
    return given
