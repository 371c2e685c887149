"""Fit a head to the frozen model's vectors, before training moves both."""

from dataclasses import replace

import numpy as np

from tfbert._base.console import stage
from tfbert._base.workers import Workers
from tfbert._contracts.head_match import LinearHead
from tfbert._contracts.job import Job
from tfbert._engine.build import load_network
from tfbert._engine.prediction.predictor import Predictor, PredictorOptions
from tfbert._engine.runtime import Runtime
from tfbert._families.weights import Arrays
from tfbert._tasks.registry import task_named


def with_fitted_head(
    job: Job, runtime: Runtime, tensors: Arrays, most_tokens: int, workers: Workers
) -> Arrays:
    """Return `tensors`, with the head of a few-shot model's new labels fitted by the chief."""
    task = job.spec.task
    is_new = np.array([output is None for output in job.spec.match.outputs])
    if not (task.is_few_shot and is_new.any()):
        return tensors
    names = [row.theirs[0] for row in job.spec.head_rows[-2:]]
    head: Arrays = {}
    if workers.is_chief:
        with stage("Head", "a logistic regression on the rows' vectors"):
            embedder = replace(job.spec, task=task_named("embedding").with_names())
            with runtime.scope():
                network = load_network(embedder, dict(tensors), runtime.precision)
            options = PredictorOptions(most_tokens=most_tokens)
            predictor = Predictor(network, runtime, job.preprocessor, options)
            start = LinearHead(*(tensors[name] for name in names))
            fitted = task.fit_head(predictor.outputs(job.train.tokens), job.train, start, is_new)
        head = dict(zip(names, fitted, strict=True))
    tensors.update(workers.arrays_from_chief(head.items()))
    return tensors
