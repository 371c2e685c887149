"""Every task."""

from collections.abc import Mapping
from typing import Any

from tfbert._families.heads import HeadClass
from tfbert._tasks.classification.task import Classification
from tfbert._tasks.embedding.task import Embedding, ScoredEmbedding
from tfbert._tasks.few_shot.task import FewShotClassification, FewShotMultilabel
from tfbert._tasks.mlm.task import MaskedLanguageModelling
from tfbert._tasks.multilabel.task import Multilabel
from tfbert._tasks.multioutput.task import MultioutputRegression
from tfbert._tasks.qa.task import QuestionAnswering
from tfbert._tasks.ranking.task import Ranking
from tfbert._tasks.regression.task import Regression
from tfbert._tasks.scores import LOSS, Metric
from tfbert._tasks.seq2seq.task import Seq2Seq
from tfbert._tasks.tagging.task import Tagging
from tfbert._tasks.task import Task

# Where several could claim some data or a trained head, the first does. So the plainest is last.
TASKS: tuple[type[Task], ...] = (
    QuestionAnswering,
    MaskedLanguageModelling,
    Tagging,
    Seq2Seq,
    FewShotMultilabel,
    FewShotClassification,
    ScoredEmbedding,
    Embedding,
    Ranking,
    Multilabel,
    MultioutputRegression,
    Regression,
    Classification,
)
METRICS: dict[str, Metric] = {
    metric.name: metric for task in TASKS for metric in (*task.scores_type.metrics, LOSS)
}


def task_named(name: str) -> type[Task] | None:
    """Return the plainest of the tasks that have this name."""
    return next((task for task in reversed(TASKS) if task.name == name), None)


def stored_task(head: HeadClass, config: Mapping[str, Any], outputs: int) -> type[Task]:
    """Return the task of a trained head, as transformers reads it from config.json."""
    return next(task for task in TASKS if task.head == head and task.is_stored(config, outputs))


def is_lower_better(metric: str) -> bool:
    return metric in METRICS and METRICS[metric].is_lower_better
