"""A model's scores on labelled data, with any tuning of its thresholds and any report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._base.console import say
from tfbert._base.errors import TfbertError
from tfbert._base.files import write_text
from tfbert._base.options import option
from tfbert._checkpoints.inference_config import save_thresholds
from tfbert._contracts.task import Task
from tfbert._contracts.thresholds import Aim, output_named
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.assignment import Names
from tfbert._data.columns.examples import Examples
from tfbert._data.readers.table import Chunks
from tfbert._inference.inputs import labelled_examples
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.scoring import loss_sum, scores_from
from tfbert._inference.search import relevance, require_ranker
from tfbert._reports.mistake_sections import Scored
from tfbert._reports.page import Element, Text, to_html
from tfbert._tasks.decisions import positive_class, require_thresholds, tuned
from tfbert._tasks.registry import task_named


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    text: Names
    label: Names
    task: str  # "auto", the model's own, or "ranking" for any model that can rank
    aim: Aim | None  # if thresholds are to be tuned
    saves_thresholds: bool
    report: Path | None
    id_columns: Names


def aim_for(model: LoadedModel, min_precision: Any, min_recall: Any, positive: str | None) -> Aim:
    task = model.task
    require_thresholds(task)
    if min_precision is not None and min_recall is not None:
        raise TfbertError(
            f"give {option('min_precision')} or {option('min_recall')}. A threshold can hold only "
            "one."
        )
    for flag, value in (
        (option("min_precision"), min_precision),
        (option("min_recall"), min_recall),
    ):
        if value is not None and not (isinstance(value, int | float) and 0 < value <= 1):
            raise TfbertError(f"{flag} is {value!r}; give a number above 0 and up to 1.")
    if positive is None:
        return Aim(min_precision, min_recall, positive_class(task))
    if not task.labels.are_exclusive:
        raise TfbertError(f"{option('positive')} chooses one of two classes. Remove it.")
    return Aim(min_precision, min_recall, output_named(str(positive), task.labels.names))


def evaluate(model: LoadedModel, source: Chunks, asked: Evaluation) -> dict[str, Any]:
    checkpoint = model.spec.checkpoint
    if asked.saves_thresholds and not checkpoint.owns_config:
        raise TfbertError(
            f"{checkpoint.source} is on the hub or has no config.json of its own, so it keeps no "
            f"thresholds. Save a copy with Model.save, or give them with {option('threshold')}."
        )
    task = _scoring_task(model, asked)
    examples = labelled_examples(model, source, asked.text, asked.label, task)
    ids = _ids(examples, asked.id_columns)
    if task.name != model.task.name:
        scored, scores = _ranked(model, task, examples)
    else:
        task = task.for_data(examples)
        scored, scores = scored_examples(
            model if task == model.task else model.variant(task), examples
        )
    if asked.aim:
        task, scores = tuned(task, scored, scores, asked.aim)
    scores |= task.scores.details(scored.outputs, scored.targets)
    if asked.report:
        blocks = _summary(task, examples, scores, asked.aim)
        blocks += task.scores.report(replace(scored, ids=ids))
        write_text(asked.report, to_html("tfbert evaluation", blocks))
        say("Saved", str(asked.report))
    if asked.saves_thresholds:
        save_thresholds(checkpoint.folder, task.labels.thresholds)
        model.take_thresholds(task)
        say("Saved", f"the thresholds, in {checkpoint.folder / 'config.json'}")
    return scores


def scored_examples(model: LoadedModel, examples: Examples) -> tuple[Scored, dict[str, Any]]:
    """Return the model's outputs for labelled examples, and their scores."""
    task = model.task
    examples.describe(say)
    examples = model.preprocessor.in_blocks(examples)
    split = model.preprocessor.tokenize_split(examples, task.labels.targets(examples))
    with model.predicting(len(split)) as predict:
        outputs = predict(split.tokens)
    if split.truncated_targets:
        say("Truncated", f"{split.truncated_targets:,} targets, in the loss alone")
    scores = scores_from(task, split, outputs, loss_sum(task, model.predictor, split, outputs))
    return Scored(split, outputs, task.columns.as_text), scores


def _scoring_task(model: LoadedModel, asked: Evaluation) -> Task:
    if asked.task in ("auto", model.task.name):
        return model.task
    if asked.task != "ranking":
        raise TfbertError(
            f"this model does {model.task.name}, not {asked.task}. Remove {option('task')}."
        )
    if asked.aim:
        raise TfbertError(f"a ranking has no thresholds. Remove {option('tune_thresholds', True)}.")
    require_ranker(model)
    return task_named("ranking").with_names()


def _ranked(model: LoadedModel, ranking: Task, examples: Examples) -> tuple[Scored, dict[str, Any]]:
    targets = ranking.labels.targets(examples)
    examples.describe(say)
    outputs = relevance(model, examples.texts)[:, None]
    no_tokens = Tokens.end_to_end(np.empty(0, np.int32), np.zeros(len(examples), np.int32))
    split = TokenizedSplit(no_tokens, targets, examples.texts, np.arange(len(examples)))
    scores = {"rows": len(examples), **ranking.scores.compute(outputs, targets)}
    return Scored(split, outputs, ranking.columns.as_text), scores


def _ids(examples: Examples, id_columns: Names) -> Callable[[int], str]:
    """Return what names an example: its ids, or else its place in the file."""
    table = examples.table
    names = id_columns or [name for name in ("id", "idx") if table.find(name) is not None][:1]
    columns = [table.strings(table.require(name, "id")) for name in names]

    def id_of(example: int) -> str:
        row = examples.rows[example]
        return ", ".join(column[row].as_py() for column in columns) or table.where([row])

    return id_of


def _summary(
    task: Task, examples: Examples, scores: dict[str, Any], aim: Aim | None
) -> list[Element]:
    numbers = [f"{name} {value:.4g}" for name, value in scores.items() if type(value) is float]
    rows = f"{len(examples):,} rows of {Path(examples.table.source).name}"
    blocks: list[Element] = [
        Text(f"{task.title}, on {rows}: {', '.join(numbers)}.", lead=True),
        Text("A quoted row begins with its id, or its place in the file, in brackets."),
    ]
    if aim:
        blocks.append(
            Text(f"The thresholds were tuned for {aim} on these rows, which flatters them.")
        )
    if "unreached" in scores:
        blocks.append(Text(f"No threshold reaches it for: {', '.join(scores['unreached'])}."))
    return blocks
