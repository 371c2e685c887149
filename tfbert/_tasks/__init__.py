"""A file per task: its labels, scores and predictions. No framework."""

from tfbert._tasks.base import Task
from tfbert._tasks.classification import Classification
from tfbert._tasks.multilabel import Multilabel
from tfbert._tasks.regression import Regression

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Classification, Multilabel, Regression)
}
