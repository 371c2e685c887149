"""A config's labelled files, and the task that they set."""

from collections.abc import Callable
from dataclasses import replace

from tfbert._config import READING, RunConfig
from tfbert._console import say
from tfbert._data.columns import NoLabel
from tfbert._data.examples import Examples, select_examples
from tfbert._data.formats.encoding import find_encoding
from tfbert._data.formats.file import open_file
from tfbert._data.sources import locate, read_table
from tfbert._data.table import SCORING, Reading, Table
from tfbert._errors import TfbertError, listing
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

    table = tables.get("train") or read_table(config.train, reading)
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
    if not config.eval:
        return task, train, None

    reading = replace(reading, splits=SCORING, wants_words=task.head == "token")
    table = tables.get("eval") or read_table(config.eval, reading)
    text = _same_or(train.text_names, config.text, table)
    label = _same_or(tuple(column.name for column in train.labels), config.label, table)
    try:
        scored = named_as(task.select(table, text, label), task.labels)
    except NoLabel as error:  # only the training file may lack labels, in a preview
        raise TfbertError(str(error)) from None
    tell("Eval", str(scored))
    if len(scored.texts) != len(train.texts):
        raise TfbertError(
            f"{table.source} has {len(scored.texts)} text columns and {train.table.source} has "
            f"{len(train.texts)}. Give both files the same columns, and name them with --text."
        )
    task.targets(scored)  # a wrong label is named before any download
    return task, train, scored


def named_as(examples: Examples, labels: tuple[str, ...]) -> Examples:
    """Use a data set's own names for its classes, if they are among `labels`. Else its numbers."""
    own = examples.class_names
    return examples.with_class_names() if own and None not in by_name(labels, own) else examples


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
