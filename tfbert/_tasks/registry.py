"""Every task, by its folder. A folder's `task.py` loads NumPy, so it is imported on first use."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfbert._contracts.scores import Metric
    from tfbert._contracts.task import Task
    from tfbert._families.heads import HeadClass

# Where several could claim some data or a trained head, the first does. So the plainest is last.
_FOLDERS = (
    "qa",
    "mlm",
    "tagging",
    "seq2seq",
    "few_shot",
    "embedding",
    "ranking",
    "multilabel",
    "multioutput",
    "regression",
    "classification",
)
_VARIANTS = ("few_shot", "multioutput")  # these go by the names of the tasks that they build on

TASK_NAMES = tuple(folder for folder in reversed(_FOLDERS) if folder not in _VARIANTS)


def task_settings() -> list[type]:
    """Return the dataclass of each task that has settings of its own."""
    modules = (f"tfbert._tasks.{folder}.settings" for folder in _FOLDERS)
    return [import_module(module).OwnSettings for module in modules if find_spec(module)]


@cache
def all_tasks() -> tuple[type["Task"], ...]:
    modules = (import_module(f"tfbert._tasks.{folder}.task") for folder in _FOLDERS)
    return tuple(task for module in modules for task in module.TASKS)


def task_named(name: str) -> type["Task"]:
    """Return the plainest of the tasks that have this name."""
    return next(task for task in reversed(all_tasks()) if task.name == name)


def asked_task(setting: str) -> type["Task"] | None:
    return None if setting == "auto" else task_named(setting)


def stored_task(head: "HeadClass", config: Mapping[str, Any], outputs: int) -> type["Task"]:
    """Return the task of a trained head, as transformers reads it from config.json."""
    able = (task for task in all_tasks() if task.head == head)
    return next(task for task in able if task.is_stored(config, outputs))


def few_shot_form(task: "Task") -> type["Task"] | None:
    """Return the task that learns the same labels from a few rows each, if there is one."""
    if task.is_few_shot:
        return None
    few_shot = (other for other in all_tasks() if other.is_few_shot)
    return next((other for other in few_shot if issubclass(other, type(task))), None)


def all_metrics() -> dict[str, "Metric"]:
    return {metric.name: metric for task in all_tasks() for metric in task.scores_type.with_loss()}


def is_lower_better(metric: str) -> bool:
    metrics = all_metrics()
    return metric in metrics and metrics[metric].is_lower_better
