"""A model's scores on labelled data, with any tuning of its decisions and any report."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._base.console import say
from tfbert._base.errors import TfbertError, listing
from tfbert._base.files import write_text
from tfbert._base.options import option
from tfbert._checkpoints.inference_config import save_decisions
from tfbert._contracts.task import Task
from tfbert._contracts.thresholds import Aim, output_named
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.assignment import Names
from tfbert._data.columns.examples import Examples
from tfbert._data.readers.table import Chunks
from tfbert._inference.explanation import with_highlights
from tfbert._inference.inputs import labelled_examples
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.scored_examples import row_names, scored_with_all_labels, scores_of
from tfbert._inference.search import relevance, require_ranker
from tfbert._reports.mistake_sections import Scored
from tfbert._reports.page import Element, Text, to_html
from tfbert._tasks.confidence import fitted_temperature
from tfbert._tasks.decisions import (
    SHARE,
    abstaining,
    at_temperature,
    positive_class,
    require_classes,
    require_thresholds,
    tuned,
    with_min_confidence,
)
from tfbert._tasks.registry import task_named

_LEAST_TOKENS_EXPLAINED = 50_000  # in a report, whose highlights take no longer than its scores


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    text: Names
    label: Names
    task: str  # "auto", the model's own, or "ranking" for any model that can rank
    aim: Aim | None  # if thresholds are to be tuned
    calibrates: bool
    min_accuracy: float | None
    min_confidence: float | None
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
    task = _scoring_task(model, asked)
    _require_possible(model, task, asked)
    examples = labelled_examples(model, source, asked.text, asked.label, task)
    ids = row_names(examples, asked.id_columns)
    if task.name != model.task.name:
        scored, scores = _ranked(model, task, examples)
    else:
        task, scored, scores = scored_with_all_labels(model, examples)
    temperature = model.spec.temperature
    if asked.calibrates:
        task, scored, scores = _calibrated(model, task, scored)
        temperature = scores["temperature"]
    if asked.aim:
        task, scores = tuned(task, scored, scores, asked.aim)
    if asked.min_accuracy is not None:
        task, notes = abstaining(task, scored, asked.min_accuracy)
        scores |= notes
    elif asked.min_confidence is not None:
        task = with_min_confidence(task, asked.min_confidence)
    scores |= task.scores.details(scored.outputs, scored.targets)
    if task.name == model.task.name and len(task.labels) > len(model.task.labels):
        scores["unknown_labels"] = list(task.labels.names[len(model.task.labels) :])
    if asked.report:
        budget = max(_LEAST_TOKENS_EXPLAINED, int(scored.split.tokens.lengths.sum()))
        if task.name == model.task.name:
            scored = with_highlights(
                scored, model.task, model.preprocessor, model.predictor, budget
            )
        blocks = _summary(task, examples, scores, asked)
        blocks += task.scores.report(replace(scored, ids=ids))
        write_text(asked.report, to_html("tfbert evaluation", blocks))
        say("Saved", str(asked.report))
    if asked.saves_thresholds:
        _save(model, task, temperature)
    elif asked.calibrates or asked.min_accuracy is not None:
        say("Note", f"the model is unchanged; {option('save_thresholds', True)} stores these")
    return scores


def _require_possible(model: LoadedModel, task: Task, asked: Evaluation) -> None:
    checkpoint = model.spec.checkpoint
    if asked.saves_thresholds and not checkpoint.owns_config:
        raise TfbertError(
            f"{checkpoint.source} is not on this machine or has no config.json, so it keeps no "
            f"thresholds. Save a copy with Model.save, or give them with {option('threshold')}."
        )
    if asked.calibrates and not task.labels.has_probabilities:
        raise TfbertError(
            f"{task.name} has no probabilities for whole texts. Remove {option('calibrate', True)}."
        )
    for name in ("min_accuracy", "min_confidence"):
        if getattr(asked, name) is not None:
            require_classes(task, name)
            SHARE.check(name, getattr(asked, name))
    if None not in (asked.min_accuracy, asked.min_confidence):
        raise TfbertError(f"{option('min_accuracy')} finds {option('min_confidence')}. Give one.")


def _calibrated(
    model: LoadedModel, task: Task, scored: Scored
) -> tuple[Task, Scored, dict[str, Any]]:
    """Rows of a class that the model lacks say nothing of its temperature."""
    own = len(model.task.labels)
    logits = scored.outputs[:, :own]
    if task.labels.are_exclusive:
        is_known = scored.targets < own
        divisor = fitted_temperature(logits[is_known], scored.targets[is_known])
    else:
        divisor = fitted_temperature(logits, scored.targets[:, :own])
    before = task.scores.details(scored.outputs, scored.targets)["calibration_error"]
    task = at_temperature(task, divisor)
    scored = replace(scored, outputs=scored.outputs / np.float32(divisor))
    temperature = model.spec.temperature * divisor
    say("Tuned", f"a temperature of {temperature:.3g}")
    scores = scores_of(model, task, scored.split, scored.outputs)
    return task, scored, scores | {"temperature": temperature, "uncalibrated_error": before}


def _save(model: LoadedModel, task: Task, temperature: float) -> None:
    labels = task.labels
    thresholds = labels.thresholds[: len(model.task.labels)]
    own = model.task.with_labels(thresholds=thresholds, min_confidence=labels.min_confidence)
    model.decide_as(own, temperature)
    checkpoint = model.spec.checkpoint
    save_decisions(checkpoint.folder, checkpoint.inference_config)
    say("Saved", f"the thresholds, in {checkpoint.folder / 'config.json'}")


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


def _summary(
    task: Task, examples: Examples, scores: dict[str, Any], asked: Evaluation
) -> list[Element]:
    numbers = [f"{name} {value:.4g}" for name, value in scores.items() if type(value) is float]
    rows = f"{len(examples):,} rows of {Path(examples.table.source).name}"
    blocks: list[Element] = [
        Text(f"{task.title}, on {rows}: {', '.join(numbers)}.", lead=True),
        Text("A quoted row begins with its id, or its place in the file, in brackets."),
    ]
    if asked.aim:
        words = f"The thresholds were tuned for {asked.aim} on these rows, which flatters them."
        blocks.append(Text(words))
    if "unreached" in scores:
        blocks.append(Text(f"No threshold reaches it for: {', '.join(scores['unreached'])}."))
    if "unknown_labels" in scores:
        blocks.append(Text(f"The model lacks these labels: {listing(scores['unknown_labels'])}."))
    return blocks
