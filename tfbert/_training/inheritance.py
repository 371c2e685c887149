"""What a run inherits from the run that it starts from: how texts and labels are read.

A setting is inherited only if it is not given and still applies. A run's config.yaml gives them
all, so repeating or resuming a run changes nothing.
"""

import io
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.checkpoint import Checkpoint, Usage, read_usage
from tfbert._checkpoints.folder import read_json
from tfbert._checkpoints.hub import local_folder
from tfbert._config.run_config import DEFAULTS, PREPROCESSING, NotGiven, RunConfig
from tfbert._data.columns.examples import Examples
from tfbert._data.readers.table import Table
from tfbert._specs.model_spec import ModelSpec, stored_task_type
from tfbert._tasks import Classification, Multilabel, Regression, Seq2Seq, Tagging, Task
from tfbert._tasks.labels import by_name, key, number
from tfbert._tasks.lists import split

Tell = Callable[[str, str], None]  # takes a topic and a line


def inherit_columns(config: RunConfig, table: Table, tell: Tell) -> RunConfig:
    """Fill in the columns, the task and the label names, where `table` is like the run's data."""
    earlier = _earlier_run(config.model)
    if earlier is None:
        return config
    task, usage = earlier
    if config.task not in ("auto", task.name):
        return config
    inherited = _columns(config, usage, table)
    examples = _as_the_run_read(replace(config, **inherited), task, usage, table)
    if examples and config.task == "auto" and _fits(task, examples):
        inherited["task"] = task.name
    # The names go with the trained head, which only `auto` follows by its meaning.
    wants_names = task.numbered and not config.label_names and config.head == "auto"
    if examples and wants_names and inherited.get("task", config.task) == task.name:
        inherited |= _label_names(task, usage, examples)
    _report(tell, "Inherited", inherited)
    return replace(config, **inherited)


def inherit_preprocessing(
    config: RunConfig, checkpoint: Checkpoint, task: Task, pairs: bool, tell: Tell
) -> dict[str, Any]:
    """Return the settings in FEEDING: those given, then the run's, and None for the rest."""
    usage = checkpoint.usage
    asked = {name: getattr(config, name) for name in PREPROCESSING}
    if isinstance(config.long_texts, NotGiven):
        asked["long_texts"] = None
    stored = {
        name: getattr(usage, name)
        for name in PREPROCESSING
        if asked[name] is None and getattr(usage, name) not in (None, DEFAULTS[name])
    }
    applies = {"max_length"}
    if task.head == "target":
        applies |= {"prefix", "max_target_length", "beams"}
    elif task.head == checkpoint.head_kind and not pairs:  # a tagger's windows were no choice
        applies.add("long_texts")
    long_texts = stored.get("long_texts") if "long_texts" in applies else None
    has_windows = task.head == "token" or "windows" in (asked["long_texts"], long_texts)
    if has_windows and asked["max_length"] in (None, usage.max_length):
        applies.add("overlap")  # which suits only the length that it was chosen for
    inherited = {name: value for name, value in stored.items() if name in applies}
    dropped = {name: value for name, value in stored.items() if name not in applies}
    _report(tell, "Inherited", inherited)
    _report(tell, "Dropped", dropped, "no longer applies")
    return asked | inherited


def inherit_thresholds(
    config: RunConfig, spec: ModelSpec, tell: Tell
) -> tuple[RunConfig, ModelSpec]:
    """Tune a run's thresholds again, or with nothing to score on, keep those of kept labels."""
    if config.tune_thresholds or not spec.checkpoint.usage.thresholds:
        return replace(config, tune_thresholds=bool(config.tune_thresholds)), spec
    may_inherit = config.tune_thresholds is None and isinstance(spec.task, Multilabel)
    if may_inherit and (config.eval or config.holdout):
        tell("Inherited", "tune_thresholds, so the thresholds are tuned again for the new weights")
        return replace(config, tune_thresholds=True), spec
    if may_inherit and not spec.match.keeps_nothing:
        stored = spec.checkpoint.thresholds(len(spec.head))
        thresholds = tuple(0.5 if source is None else stored[source] for source in spec.kept)
        tell("Inherited", "the kept labels' thresholds as they are, with no rows to tune them on")
        # tune_thresholds stays None, so that a resumed run keeps them too.
        return config, replace(spec, task=replace(spec.task, thresholds=thresholds))
    tell("Dropped", "the run's tuned thresholds")
    return replace(config, tune_thresholds=False), spec


def report_other_data(
    config: RunConfig, checkpoint: Checkpoint, task: Task, train: Examples, tell: Tell
) -> None:
    """Say which of the run's ways to read its data were neither inherited nor replaced."""
    usage = checkpoint.usage
    columns: dict[str, Any] = {}
    if not config.text and usage.text not in ([], list(train.text_names)):
        columns["text"] = usage.text
    if not config.label and usage.label not in ([], [column.name for column in train.labels]):
        columns["label"] = usage.label
    _report(tell, "Dropped", columns, "the columns were detected anew")
    if usage.numbered_labels and not task.numbered:
        tell("Dropped", "the run's label_names (--label-names names numbered labels)")
    reading = {
        name: value
        for name, value in usage.reading.items()
        if name in DEFAULTS and value != DEFAULTS[name] and getattr(config, name) == DEFAULTS[name]
    }
    _report(tell, "Dropped", reading, "described the run's own file")


def _earlier_run(model: str) -> tuple[Task, Usage] | None:
    """Return the task and the usage of a local model that tfbert trained, without loading it."""
    with suppress(TfbertError):  # a wrong model is named later, after any mistake in the data
        folder = local_folder(model)
        config = read_json(folder / "config.json") if folder else {}
        if folder and "tfbert" in config:
            usage = read_usage(config, folder / "config.json")
            names = config.get("id2label")
            if config.get("model_type") == "t5" or not isinstance(names, dict):
                return Seq2Seq(()), usage
            labels = tuple(str(names.get(str(output))) for output in range(len(names)))
            return stored_task_type(config, len(labels))(labels, usage.numbered_labels), usage
    return None


def _columns(config: RunConfig, usage: Usage, table: Table) -> dict[str, Any]:
    """Return the run's text and label columns that are not given, if the table has them all."""
    is_as_wide = len(table.names) == usage.columns
    names = {name.strip().casefold() for name in table.names}
    stored = [*usage.text, *usage.label]
    if any(name.strip().casefold() not in names for name in stored):
        return {}
    # A number says nothing about a column in another kind of table, and two may be swapped.
    if any(map(str.isdecimal, stored)) and not (is_as_wide and len(table.names) > 2):
        return {}
    taken = {table.find(name) for name in (*config.text, *config.label)}
    columns: dict[str, Any] = {}
    if not config.text and taken.isdisjoint(map(table.find, usage.text)):
        columns["text"] = tuple(usage.text)
    may_have_new_labels = len(usage.label) > 1 and not is_as_wide
    if not (config.label or may_have_new_labels) and taken.isdisjoint(map(table.find, usage.label)):
        columns["label"] = tuple(usage.label)
    return columns


def _as_the_run_read(config: RunConfig, task: Task, usage: Usage, table: Table) -> Examples | None:
    """Return the examples as the run's task selects them, if they have its label columns."""
    # This is only a trial: the real reading gives any warning or error.
    with suppress(TfbertError), redirect_stderr(io.StringIO()):
        examples = task.select(table, config.text, config.label)
        if sorted(column.name for column in examples.labels) == sorted(usage.label):
            return examples
    return None


def _fits(task: Task, examples: Examples) -> bool:
    """Return whether the labels are of the run's task, even if alone they would suggest another."""
    found = _labels_in(task, examples)
    if isinstance(task, Regression):
        numbers = set(map(number, found))
        return None not in numbers and len(numbers) > 2
    if isinstance(task, Multilabel) and not task.holds_lists(examples.labels[0]):
        return len(examples.labels) == len(task.labels)
    if isinstance(task, Classification | Multilabel):
        return None not in by_name(task.labels, found) or _are_its_numbers(task, found)
    return isinstance(task, Tagging)


def _label_names(task: Task, usage: Usage, examples: Examples) -> dict[str, Any]:
    """Return the run's label names as a setting, if the data numbers its labels in the same way."""
    columns = [column.name for column in examples.labels]
    if len(columns) > 1 and len(columns) == len(task.labels):
        return {"label_names": tuple(task.labels[usage.label.index(name)] for name in columns)}
    if len(task.labels) > 1 and _are_its_numbers(task, _labels_in(task, examples)):
        return {"label_names": task.labels}
    return {}


def _are_its_numbers(task: Task, found: set[str]) -> bool:
    """With fewer numbers than the run had, 1 may stand for something else."""
    return task.numbered and set(map(key, found)) == set(range(len(task.labels)))


def _labels_in(task: Task, examples: Examples) -> set[str]:
    values = examples.labels[0].values
    if isinstance(task, Tagging):
        return set(chain.from_iterable(values))
    if isinstance(task, Multilabel):
        return set(chain.from_iterable(split(values)))
    return set(map(str, values))


def _report(tell: Tell, topic: str, settings: dict[str, Any], reason: str = "") -> None:
    shown = "; ".join(f"{name} {_shown(value)}" for name, value in settings.items())
    if shown:
        tell(topic, f"the run's {shown} ({reason})" if reason else f"the run's {shown}")


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return listing(value)
    return value if isinstance(value, str) and value.isidentifier() else repr(value)
