"""A model's scores on labelled data."""

from typing import Any

from tfbert._base.console import say
from tfbert._base.errors import TfbertError
from tfbert._data.readers.table import Chunks
from tfbert._inference.loaded_model import Inference
from tfbert._inference.search import relevance, require_ranker
from tfbert._tasks.columns import Names
from tfbert._tasks.ranking.task import Ranking


def evaluate(
    model: Inference, source: Chunks, text: Names, label: Names, task: str
) -> dict[str, Any]:
    """`task` is "auto", the model's own, or "ranking" for any model that can rank."""
    if task == Ranking.name and model.task.name != task:
        return _ranking_scores(model, source, text, label)
    if task not in ("auto", model.task.name):
        raise TfbertError(f"this model does {model.task.name}, and not {task}. Remove --task.")
    examples = model.labelled(source, text, label)
    own_task = model.task.for_data(examples)
    _, scores = (model if own_task == model.task else model.variant(own_task)).scored(examples)
    return scores


def _ranking_scores(model: Inference, source: Chunks, text: Names, label: Names) -> dict[str, Any]:
    require_ranker(model)
    ranking = Ranking.with_names()
    examples = model.labelled(source, text, label, ranking)
    targets = ranking.labels.targets(examples)
    say("Data", str(examples))
    outputs = relevance(model, examples.texts)[:, None]
    return {"rows": len(examples), **ranking.scores.compute(outputs, targets)}
