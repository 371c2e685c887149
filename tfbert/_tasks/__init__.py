"""A file per task: its labels, scores and predictions. No framework."""

from tfbert._tasks.base import Task
from tfbert._tasks.classification import Classification
from tfbert._tasks.multilabel import Multilabel
from tfbert._tasks.regression import Regression
from tfbert._tasks.seq2seq import Seq2Seq
from tfbert._tasks.tagging import Tagging

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Classification, Multilabel, Regression, Tagging, Seq2Seq)
}
