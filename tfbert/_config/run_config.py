"""RunConfig: the one source of YAML keys, flags and their help."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._base.options import option
from tfbert._settings.rules import Rule, choice
from tfbert._settings.shared import Settings, TextSettings, names_of
from tfbert._tasks.registry import TASK_NAMES, task_settings

_TASK_SETTINGS = task_settings()


@dataclass(frozen=True, kw_only=True)
class RunConfig(*_TASK_SETTINGS, Settings):  # type: ignore[misc]
    """Every setting of a training run. `None`, `()` and `"auto"` leave the choice to tfbert."""

    task: str = choice("what to predict", "auto", *TASK_NAMES)

    def __post_init__(self) -> None:
        for name, default in DEFAULTS.items():
            value = getattr(self, name)
            if value is not None or default is not None:
                object.__setattr__(self, name, checked(name, value))
        if len(self.text) > 2 and self.task not in ("embedding", "ranking"):
            raise TfbertError(
                f"text names {len(self.text)} columns; give one, or two for a pair. Only embedding "
                "and ranking take more."
            )
        if self.group and self.task not in ("auto", "ranking"):
            raise TfbertError(f"group is for ranking, and the task is {self.task}. Remove one.")
        if self.unlabelled and not self.teacher:
            raise TfbertError(
                f"unlabelled texts need a model to label them. Give {option('teacher')}."
            )
        has_scores = self.eval is not None or self.holdout > 0 or self.fold
        if self.fold and (self.eval or self.fold > (self.folds or 0)):
            raise TfbertError(f"fold {self.fold} needs that many folds or more, and no eval.")
        for name in ("early_stopping", "keep_best", "tune_thresholds"):
            if getattr(self, name) and not has_scores:
                raise TfbertError(f"{name} needs scores; give eval, or a holdout above 0.")
        if self.micro_batches and self.micro_batches > self.batch_size:
            raise TfbertError(
                f"micro_batches is {self.micro_batches}, but a step has only {self.batch_size} "
                "examples to split. Lower it."
            )


RULES: dict[str, Rule] = {each.name: each.metadata["rule"] for each in fields(RunConfig)}
HELP: dict[str, str] = {each.name: each.metadata["help"] for each in fields(RunConfig)}
DEFAULTS: dict[str, Any] = {each.name: each.default for each in fields(RunConfig)}
# How a model is given its texts. A run stores these, and `evaluate` and `predict` may change them.
PREPROCESSING = ("max_length", *names_of(TextSettings, *_TASK_SETTINGS))
# The settings of a trained model that is loaded to predict, apart from its precision.
LOADING = ("revision", *PREPROCESSING, "pooling", "memory_limit", "xla", "device")


def settings_by_topic() -> dict[str, list[str]]:
    by_topic: dict[str, list[str]] = defaultdict(list)
    for group in reversed(RunConfig.__mro__):
        for topic in vars(group).get("topics", ()):
            by_topic[topic] += names_of(group)
    return dict(by_topic)


def checked(name: str, value: Any) -> Any:
    """Check one setting, and return its value in the proper type."""
    return RULES[name].check(name, value)


def checked_among(names: Iterable[str], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `names` that have a value other than None, checked."""
    return {name: checked(name, values[name]) for name in names if values.get(name) is not None}


def refuse_unknown(names: Iterable[Any], known: Collection[str], source: str = "") -> None:
    """Raise for the first unknown name. `source` says where it was, as in " in a.yaml"."""
    for name in names:
        if name not in known:
            hint = nearest(str(name), known) or f" The settings are {listing(known, most=40)}."
            raise TfbertError(f"unknown setting {name!r}{source}.{hint}")
