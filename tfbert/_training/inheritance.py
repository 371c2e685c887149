"""What a run inherits from the run that it starts from: how texts and labels are read.

A setting is inherited only if it is not given and still applies. A run's config.yaml gives them
all, so repeating or resuming a run changes nothing.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from tfbert._base.console import Tell, silenced
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._checkpoints.hub import local_folder
from tfbert._checkpoints.inference_config import InferenceConfig
from tfbert._checkpoints.json_files import read_json
from tfbert._checkpoints.sentence_files import EMBEDDER, sentence_kind
from tfbert._config.run_config import DEFAULTS, PREPROCESSING, RunConfig, checked_among
from tfbert._contracts.labels import Labels
from tfbert._contracts.model_spec import ModelSpec
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._contracts.task import Task
from tfbert._data.columns.examples import Examples
from tfbert._data.readers.table import Table
from tfbert._families.registry import FAMILIES
from tfbert._tasks.registry import few_shot_form, stored_task


@dataclass(frozen=True)
class EarlierRun:
    """A local model that tfbert trained, known by its config.json alone."""

    folder: Path
    config: dict[str, Any]
    trained_as: InferenceConfig

    @classmethod
    def at(cls, model: str) -> Self | None:
        with suppress(TfbertError):  # a wrong model is named later, after any mistake in the data
            folder = local_folder(model)
            config = read_json(folder / "config.json") if folder else {}
            if folder and "tfbert" in config:
                return cls(folder, config, InferenceConfig.read(config, folder / "config.json"))
        return None

    def task(self) -> Task | None:
        """Return the task of the head that config.json names, with that head's labels."""
        family = FAMILIES.get(str(self.config.get("model_type")))
        head = family.stored_head(self.config) if family else None
        if family is None or head is None:
            return None
        by_output = self.config.get("id2label")
        names: tuple[str, ...] = ()
        if head in family.heads and isinstance(by_output, dict):
            names = tuple(str(by_output.get(str(output))) for output in range(len(by_output)))
        task_type = stored_task(head, self.config, len(names))
        return task_type.with_names(names, self.trained_as.numbered_labels)


def inherit_columns(
    config: RunConfig, earlier: EarlierRun | None, table: Table, tell: Tell
) -> RunConfig:
    """Fill in the columns, the task and the label names, where `table` is like the run's data."""
    task = earlier.task() if earlier else None
    if earlier is None or task is None or config.task not in ("auto", task.name):
        return config
    trained_as = earlier.trained_as
    inherited = _columns(config, trained_as, table)
    examples = _as_the_run_read(replace(config, **inherited), task, trained_as, table)
    if examples and config.task == "auto" and task.labels.fits(examples):
        inherited["task"] = task.name
    # The names belong to the trained head, whose outputs only `auto` matches by their meaning.
    wants_names = task.labels.numbered and not config.label_names and config.head == "auto"
    if examples and wants_names and inherited.get("task", config.task) == task.name:
        inherited |= _label_names(task.labels, trained_as, examples)
    _report(tell, "Inherited", inherited)
    return replace(config, **inherited)


def inherit_few_shot(
    config: RunConfig, earlier: EarlierRun | None, task: Task, tell: Tell
) -> RunConfig:
    """Turn few_shot on after a few-shot run of this task, since nothing else keeps its head."""
    if config.few_shot is not None:
        return config
    continues = False
    if earlier and sentence_kind(earlier.folder) == EMBEDDER and few_shot_form(task):
        continues = earlier.trained_as.task == task.name
    if continues:
        tell("Inherited", "the run's few_shot")
    return replace(config, few_shot=continues)


def inherit_preprocessor(
    config: RunConfig, checkpoint: Checkpoint, task: Task, train: Examples, tell: Tell
) -> Preprocessor:
    """Return the task's preprocessor, with the settings that are given and the run's otherwise."""
    has_pairs = len(train.texts) == 2
    given = checked_among(PREPROCESSING, asdict(config))
    of_the_run = checked_among(PREPROCESSING, checkpoint.inference_config.preprocessing)
    # `head` and a switch that is off are only defaults, and new data may call for others.
    stored = {
        name: value
        for name, value in of_the_run.items()
        if name not in given and value is not False and (name, value) != ("long_texts", "head")
    }
    preprocessor = task.preprocessor_type
    applies = set(preprocessor.setting_names()) - {"long_texts", "overlap"}
    if stored.get("long_texts") == "blocks":  # a default too, and for training alone
        del stored["long_texts"]
    if preprocessor.fixed_long_texts:
        long_texts: str | None = preprocessor.fixed_long_texts
        if task.head == checkpoint.named_head:
            stored.pop("long_texts", None)  # it is the same again, so there is nothing to report
    elif task.head == checkpoint.named_head and not has_pairs:  # a tagger's windows were forced
        applies.add("long_texts")
        long_texts = stored.get("long_texts")
    else:
        long_texts = None
    has_windows = "windows" in (given.get("long_texts"), long_texts)
    if has_windows and given.get("max_length") in (None, of_the_run.get("max_length")):
        applies.add("overlap")  # which suits only the length that it was chosen for
    inherited = {name: value for name, value in stored.items() if name in applies}
    dropped = {name: value for name, value in stored.items() if name not in applies}
    _report(tell, "Inherited", inherited)
    _report(tell, "Dropped", dropped, "no longer applies")
    return task.preprocessor(checkpoint, given | inherited, has_pairs)


def inherit_thresholds(
    config: RunConfig, spec: ModelSpec, tell: Tell
) -> tuple[RunConfig, ModelSpec]:
    """Tune a run's thresholds again, or with nothing to score on, keep those of kept labels."""
    earlier = spec.checkpoint.inference_config
    if earlier.temperature != 1 or earlier.min_confidence is not None:
        tell("Dropped", "the run's temperature and minimum confidence; evaluate finds new ones")
    if config.tune_thresholds or not spec.checkpoint.inference_config.thresholds:
        return replace(config, tune_thresholds=bool(config.tune_thresholds)), spec
    is_same_loss = spec.checkpoint.config.get("problem_type") == spec.task.problem_type
    can_tune = is_same_loss and spec.task.scores.can_tune_thresholds
    may_inherit = config.tune_thresholds is None and can_tune
    if may_inherit and (config.eval or config.holdout):
        tell("Inherited", "tune_thresholds, so the thresholds are tuned again for the new weights")
        return replace(config, tune_thresholds=True), spec
    if may_inherit and not spec.match.keeps_nothing:
        stored = spec.checkpoint.thresholds(len(spec.stored_labels))
        thresholds = tuple(0.5 if source is None else stored[source] for source in spec.kept)
        tell("Inherited", "the kept labels' thresholds as they are, with no rows to tune them on")
        # tune_thresholds stays None, so that a resumed run keeps them too.
        return config, replace(spec, task=spec.task.with_labels(thresholds=thresholds))
    tell("Dropped", "the run's tuned thresholds")
    return replace(config, tune_thresholds=False), spec


def report_other_data(
    config: RunConfig, checkpoint: Checkpoint, task: Task, train: Examples, tell: Tell
) -> None:
    """Say which of the run's ways to read its data were neither inherited nor replaced."""
    trained_as = checkpoint.inference_config
    columns: dict[str, Any] = {}
    if not config.text and trained_as.text not in ([], list(train.text_names)):
        columns["text"] = trained_as.text
    if not config.label and trained_as.label not in ([], list(train.label_names)):
        columns["label"] = trained_as.label
    _report(tell, "Dropped", columns, "the columns were detected anew")
    if trained_as.numbered_labels and not task.labels.numbered:
        tell("Dropped", f"the run's label_names ({option('label_names')} names numbered labels)")
    reading = {
        name: value
        for name, value in trained_as.reading.items()
        if name in DEFAULTS and value != DEFAULTS[name] and getattr(config, name) == DEFAULTS[name]
    }
    _report(tell, "Dropped", reading, "described the run's own file")


def _columns(config: RunConfig, trained_as: InferenceConfig, table: Table) -> dict[str, Any]:
    """Return the run's text and label columns that are not given, if the table has them all."""
    is_as_wide = len(table.names) == trained_as.columns
    names = {name.strip().casefold() for name in table.names}
    stored = [*trained_as.text, *trained_as.label]
    if any(name.strip().casefold() not in names for name in stored):
        return {}
    # A number says nothing about a column in another kind of table, and two may be swapped.
    if any(map(str.isdecimal, stored)) and not (is_as_wide and len(table.names) > 2):
        return {}
    taken = {table.find(name) for name in (*config.text, *config.label)}
    columns: dict[str, Any] = {}
    if not config.text and taken.isdisjoint(map(table.find, trained_as.text)):
        columns["text"] = tuple(trained_as.text)
    may_have_new_labels = len(trained_as.label) > 1 and not is_as_wide
    wants_label = not (config.label or may_have_new_labels)
    if wants_label and taken.isdisjoint(map(table.find, trained_as.label)):
        columns["label"] = tuple(trained_as.label)
    return columns


def _as_the_run_read(
    config: RunConfig, task: Task, trained_as: InferenceConfig, table: Table
) -> Examples | None:
    """Return the examples as the run's task selects them, if they have its label columns."""
    # This is only a trial: the real reading gives any warning or error.
    with suppress(TfbertError), silenced():
        examples = task.columns.select(table, config.text, config.label)
        if sorted(examples.label_names) == sorted(trained_as.label):
            return examples
    return None


def _label_names(labels: Labels, trained_as: InferenceConfig, examples: Examples) -> dict[str, Any]:
    """Return the run's label names as a setting, if the data numbers its labels in the same way."""
    columns = [column.name for column in examples.labels]
    if len(columns) > 1 and len(columns) == len(labels):
        names = tuple(labels.names[trained_as.label.index(name)] for name in columns)
        return {"label_names": names}
    if len(labels) > 1 and labels.are_own_numbers(labels.spellings(examples)):
        return {"label_names": labels.names}
    return {}


def _report(tell: Tell, topic: str, settings: dict[str, Any], reason: str = "") -> None:
    shown = "; ".join(f"{name} {_shown(value)}" for name, value in settings.items())
    if shown:
        tell(topic, f"the run's {shown} ({reason})" if reason else f"the run's {shown}")


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return listing(value)
    return value if isinstance(value, str) and value.isidentifier() else repr(value)
