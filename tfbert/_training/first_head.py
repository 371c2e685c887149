"""A few-shot model's head: fitted to the frozen model's vectors, and scaled once both are trained.

Fine-tuning on a few rows makes logits too large or too small, and no row can be spared to see
which. Cross-validation does say how far the frozen model's logits should spread. So the trained
head is scaled until its logits spread as far, on texts that it has not learned.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfbert._base.console import say, stage
from tfbert._base.workers import Workers
from tfbert._contracts.head_match import LinearHead
from tfbert._contracts.job import Job
from tfbert._data.batching.tokens import Tokens
from tfbert._engine.build import load_network
from tfbert._engine.prediction.predictor import Predictor, PredictorOptions
from tfbert._engine.runtime import Runtime
from tfbert._engine.training.trainer import Trainer
from tfbert._families.weights import Arrays
from tfbert._tasks.confidence import fitted_temperature
from tfbert._tasks.registry import task_named

_FOLDS = 5
_LEAST_SCORED_ROWS = 10
_MOST_PROBES = 1000
_HEAD = "head.logits"


class FirstHead(NamedTuple):
    tensors: Arrays
    logit_spread: float | None  # that the trained model should have on the probes


def with_fitted_head(
    job: Job, runtime: Runtime, tensors: Arrays, most_tokens: int, workers: Workers
) -> FirstHead:
    """Return `tensors`, with the head of a few-shot model's new labels fitted by the chief."""
    task = job.spec.task
    is_new = np.array([output is None for output in job.spec.match.outputs])
    if not (task.is_few_shot and is_new.any()):
        return FirstHead(tensors, None)
    names = [row.theirs[0] for row in job.spec.head_rows[-2:]]
    head: Arrays = {}
    spread = None
    if workers.is_chief:
        with stage("Head", "a logistic regression on the rows' vectors"):
            embedder = replace(job.spec, task=task_named("embedding").with_names())
            with runtime.scope():
                network = load_network(embedder, dict(tensors), runtime.precision)
            options = PredictorOptions(most_tokens=most_tokens)
            predictor = Predictor(network, runtime, job.preprocessor, options)
            start = LinearHead(*(tensors[name] for name in names))
            vectors = predictor.outputs(job.train.tokens)
            fitted = task.fit_head(vectors, job.train, start, is_new)
            if is_new.all() and task.labels.are_exclusive:
                temperature = _cross_validated_temperature(job, vectors, start)
                logits = _logits(fitted, predictor.outputs(_probes(job)))
                spread = _spread(logits) / temperature if temperature else None
        head = dict(zip(names, fitted, strict=True))
    tensors.update(workers.arrays_from_chief(head.items()))
    return FirstHead(tensors, workers.from_chief(spread))


def scale_head(trainer: Trainer, predictor: Predictor, spread: float, workers: Workers) -> None:
    """Give the trained model's logits the spread that `with_fitted_head` found."""
    logits = predictor.outputs(_probes(trainer.job))
    temperature = workers.from_chief(_spread(logits) / spread)
    say("Calibrated", f"a temperature of {temperature:.2f}, by cross-validation")
    head = {name: own for name, own in trainer.replica.weights.items() if name.startswith(_HEAD)}
    trainer.restore((name, own.numpy() / np.float32(temperature)) for name, own in head.items())


def _cross_validated_temperature(job: Job, vectors: np.ndarray, start: LinearHead) -> float | None:
    """Return None if too few rows have another of their class to be judged by."""
    targets = job.train.targets
    folds = np.empty(len(targets), int)
    folds[np.argsort(targets, kind="stable")] = np.arange(len(targets)) % _FOLDS
    is_scored = np.bincount(targets)[targets] > 1
    if is_scored.sum() < _LEAST_SCORED_ROWS:
        return None
    logits = np.empty((len(targets), len(start.bias)))
    is_new = np.ones(len(start.bias), bool)
    for fold in range(_FOLDS):
        rows = np.flatnonzero(folds != fold)
        head = job.spec.task.fit_head(vectors[rows], job.train.take(rows), start, is_new)
        logits[folds == fold] = _logits(head, vectors[folds == fold])
    return fitted_temperature(logits[is_scored], targets[is_scored])


def _probes(job: Job) -> Tokens:
    """Return training texts without every second token, which stand in for new texts."""
    tokens = job.train.tokens
    embedder = job.preprocessor.checkpoint.architecture.embedder
    assert embedder
    prompt = embedder.skipped_tokens
    rows = (tokens.of(row) for row in range(0, len(tokens), len(tokens) // _MOST_PROBES + 1))
    halves = [np.concatenate([ids[:prompt], ids[prompt:-1:2], ids[-1:]]) for ids in rows]
    lengths = np.array([len(ids) for ids in halves], np.int32)
    return replace(Tokens.end_to_end(np.concatenate(halves), lengths), window=tokens.window)


def _logits(head: LinearHead, vectors: np.ndarray) -> np.ndarray:
    return vectors @ head.kernel.T + head.bias


def _spread(logits: np.ndarray) -> float:
    return float(np.sqrt(logits.var(axis=1).mean()))
