"""A config's labelled files, and the task that they set."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError, clip, listing
from tfbert._config.run_config import READING, RunConfig
from tfbert._data.columns.choice import NoLabel, positions_hold_text
from tfbert._data.columns.examples import Examples, select_examples
from tfbert._data.columns.layouts.arrange import arranged
from tfbert._data.columns.profiles import profile
from tfbert._data.readers.encoding import find_encoding
from tfbert._data.readers.file import open_file
from tfbert._data.readers.sources import locate, read_table
from tfbert._data.readers.table import SCORING, Reading, Table
from tfbert._tasks import TASKS, Task
from tfbert._tasks.detect import detect_task
from tfbert._tasks.labels import by_name, key
from tfbert._tasks.lists import look_like_lists


def reading_of(config: RunConfig) -> Reading:
    given = {name: getattr(config, name) for name in READING}
    return Reading(**given, wants_words=config.task == "tagging")


def read_labelled(
    config: RunConfig, tables: dict[str, Table], tell: Callable[[str, str], None] = say
) -> tuple[Task, Examples, Examples | None]:
    """Return the task, the examples of `train`, and those of `eval` if it is given."""
    reading, names = reading_of(config), _label_names(config.label_names)

    table = _table(tables.get("train"), config.train, reading)
    for_tagging = None if config.task == "auto" else config.task == "tagging"
    table = arranged(table, config.text, config.label, for_tagging)
    claimed = (kind for kind in TASKS.values() if kind.claims(table, config.text, config.label))
    if kind := TASKS.get(config.task) or next(claimed, None):
        train = kind.select(table, config.text, config.label)
    else:
        train = select_examples(table, config.text, config.label, look_like_lists)
    own = () if config.task == "regression" or names or table.keeps_numbers else train.class_names
    train = named_as(train, names or own)
    task = (kind or detect_task(train)).learn(train, names)
    if own and None not in by_name(own, task.labels) and len(set(map(key, own))) == len(own):
        task = replace(task, labels=own)  # all of the data set's classes, in its order
    tell("Data", str(train))
    tell("Task", _task_words(task))
    settled: dict[str, Any] = task.settled_reading(train)
    if settled.get("layout") == "prefixed":
        first = clip(repr(train.texts[0][0].as_py()))
        tell("Prefix", f"each source follows its row's prefix, as in {first}")
    if not config.eval:
        return task, train, None

    reading = Reading(**asdict(reading) | settled)
    is_tagging = task.head == "token"
    reading = replace(reading, splits=SCORING, wants_words=is_tagging, model_labels=task.labels)
    table = _table(tables.get("eval"), config.eval, reading)
    label = tuple(column.name for column in train.labels)
    known = _same_or(train.text_names, (), table), _same_or(label, (), table)
    table = arranged(table, *known, is_tagging)
    text = _same_or(train.text_names, config.text, table)
    label = _same_or(label, config.label, table)
    if _has_other_order(table, train, text):
        text = ()
        label = ()
    try:
        scored = named_as(task.select(table, text, label), task.labels)
    except NoLabel as error:  # only the training file may lack labels, in a preview
        raise TfbertError(str(error)) from None
    tell("Eval", str(scored))
    for warning in task.input_warnings(table, [table.require(scored.text_names[0], "--text")]):
        warn(warning)
    if len(scored.texts) != len(train.texts):
        raise TfbertError(
            f"{table.source} has {len(scored.texts)} text columns and {train.table.source} has "
            f"{len(train.texts)}. Give both files the same columns, and name them with --text."
        )
    task.targets(scored)  # a wrong label is named before any download
    return task, train, scored


def _table(given: Table | None, source: str, reading: Reading) -> Table:
    return read_table(source, reading) if given is None else replace(given, reading=reading)


def named_as(examples: Examples, labels: tuple[str, ...]) -> Examples:
    """Use a data set's own names for its classes, if they are among `labels`. Else its numbers."""
    own = examples.class_names
    return examples.with_class_names() if own and None not in by_name(labels, own) else examples


def _has_other_order(table: Table, train: Examples, text: tuple[str, ...]) -> bool:
    """Whether the positions of the training file's sentences hold something else in `table`."""
    columns = (train.table.require(name, "--text") for name in train.text_names)
    if table.reading.layout == "plain" or not all(
        profile(train.table, i).is_prose for i in columns
    ):
        return False
    return text == train.text_names and not positions_hold_text(table, text)


def _same_or(trained: tuple[str, ...], given: tuple[str, ...], table: Table) -> tuple[str, ...]:
    """The training file's columns, or else what the user gave, which may be nothing."""
    return trained if all(table.find(name) is not None for name in trained) else given


def _label_names(given: tuple[str, ...]) -> tuple[str, ...]:
    if len(given) == 1:
        if len(paths := locate(given[0])) != 1 or not paths[0].is_file():
            raise TfbertError(f"label_names is {given[0]!r}; give names, or one file of them.")
        file = open_file(paths[0])
        with file.text(find_encoding(file, None)) as text:
            given = tuple(line.strip() for line in text.read().strip().splitlines())
    if len(set(map(key, given))) < len(given) or "" in given:
        raise TfbertError(
            "label_names repeats a name or has an empty one. Give each label its own."
        )
    return given


def _task_words(task: Task) -> str:
    if task.name in ("regression", "seq2seq"):
        return task.name
    return f"{task.name}, {len(task.labels)} labels ({listing(task.labels, most=6)})"
