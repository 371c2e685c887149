"""Fit a head to the frozen model's vectors, before training moves both."""

from dataclasses import replace

from tfbert._base.console import stage
from tfbert._base.workers import Workers
from tfbert._engine.build import load_network
from tfbert._engine.predictor import Predictor
from tfbert._engine.runtime import Runtime
from tfbert._families.weights import Arrays
from tfbert._specs.job import Job
from tfbert._tasks.embedding.task import Embedding
from tfbert._tasks.few_shot.task import FewShot


def with_fitted_head(
    job: Job, runtime: Runtime, tensors: Arrays, most_tokens: int, workers: Workers
) -> Arrays:
    """Return `tensors`, with a few-shot task's first logits. All workers take the chief's."""
    task = job.spec.task
    if not isinstance(task, FewShot):
        return tensors
    names = [row.theirs[0] for row in job.spec.head_rows[-2:]]
    head: Arrays = {}
    if workers.is_chief:
        with stage("Head", "a logistic regression on the rows' vectors"):
            embedder = replace(job.spec, task=Embedding.with_names())
            with runtime.scope():
                network = load_network(embedder, dict(tensors), runtime.precision)
            vectors = Predictor(network, runtime, most_tokens).outputs(job.train.tokens)
            fitted = task.fit_head(vectors, job.train)
        head = dict(zip(names, fitted, strict=True))
    tensors.update(workers.arrays_from_chief(head.items()))
    return tensors
