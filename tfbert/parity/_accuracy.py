"""The accuracy stage: full fine-tunes on both sides, paired by seed."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tfbert._base.console import progress, say
from tfbert._base.errors import TfbertError
from tfbert._contracts.job import Job
from tfbert._contracts.scores import Metric
from tfbert._tasks.registry import all_metrics
from tfbert.parity._baselines import TORCH_TUNED
from tfbert.parity._messages import UnscoredFineTune
from tfbert.parity._predictions import from_outputs
from tfbert.parity._process import OnProgress
from tfbert.parity._results import Accuracy, BothSides, FineTune
from tfbert.parity._store import Store
from tfbert.parity._verdict import judge_scores
from tfbert.parity._workspace import Workspace, variant_batches

_MARGIN = 0.01  # for a score that runs from 0 to 1


def check_accuracy(job: Job) -> None:
    """Refuse a job that gives this stage no score to compare."""
    if job.eval is None:
        raise TfbertError("the accuracy stage needs scores. Give --eval, or a holdout above 0.")
    if not job.spec.task.columns.has_labels:
        raise TfbertError(
            f"the accuracy stage has no score for {job.config.task}. Give --stages numerics,speed."
        )
    if job.config.metric == "loss":
        choice = job.scored_task.scores.names()[0]
        raise TfbertError(
            f"the accuracy stage compares a score, not the loss. Try --metric {choice}."
        )


def run_accuracy(
    workspace: Workspace, seed_count: int, margin: float | None, store: Store
) -> Accuracy:
    """Fine-tune with each seed, unless `store` has its result, and test the scores."""
    config = workspace.job.config
    metric = str(config.metric)
    seeds = [(config.seed + i) % 2**31 for i in range(seed_count)]
    pairs = []
    for seed in seeds:
        measure = partial(_fine_tune_both, workspace, seed)
        pair = store.get_or_measure(f"accuracy-seed-{seed}", BothSides[FineTune], measure)
        pairs.append(pair)
        ours = pair.tfbert.score(metric)
        theirs = pair.pytorch.score(metric)
        say(f"Seed {seed}", f"{metric}: tfbert {ours:.4f}, pytorch {theirs:.4f}")

    scores = BothSides(
        tfbert=[pair.tfbert.score(metric) for pair in pairs],
        pytorch=[pair.pytorch.score(metric) for pair in pairs],
    )
    higher_is_better = not all_metrics()[metric].is_lower_better
    if margin is None:
        margin = _default_margin(all_metrics()[metric], scores.pytorch)
    test = judge_scores(scores.tfbert, scores.pytorch, margin, higher_is_better)
    return Accuracy(
        **vars(test),
        metric=metric,
        seeds=seeds,
        scores=scores,
        losses=BothSides(tfbert=pairs[0].tfbert.losses, pytorch=pairs[0].pytorch.losses),
    )


def _default_margin(metric: Metric, their_scores: list[float]) -> float:
    if metric.is_lower_better:  # an error has the labels' scale, so its margin is relative
        return _MARGIN * float(np.mean(their_scores))
    return _MARGIN * metric.scale


def _fine_tune_both(workspace: Workspace, seed: int) -> BothSides[FineTune]:
    job = workspace.job
    with _show_steps(job, "tfbert", seed) as on_progress, workspace.start("tfbert") as process:
        ours = process.ask("fine_tune", FineTune, on_progress, seed=seed)

    head = workspace.write_head(seed)
    batches = variant_batches(job, {"seed": seed})
    with (
        _show_steps(job, "torch", seed) as on_progress,
        workspace.start(TORCH_TUNED.name) as process,
    ):
        theirs = process.ask(
            "fine_tune", UnscoredFineTune, on_progress, seed=seed, head=head, batches=batches
        )
    return BothSides(tfbert=ours, pytorch=_scored(theirs, job))


@contextmanager
def _show_steps(job: Job, side: str, seed: int) -> Iterator[OnProgress]:
    detail = f"steps of {side} with seed {seed}"
    with progress("Accuracy", job.steps) as update:
        update(0, detail)
        yield lambda step: update(step, detail)


def _scored(run: UnscoredFineTune, job: Job) -> FineTune:
    assert job.eval
    task = job.scored_task
    outputs = from_outputs(task, run.outputs)
    scores: dict[str, Any]
    if outputs is None:
        scores = dict.fromkeys(task.scores.names(), math.nan)
    else:
        scores = task.scores.compute(outputs, job.eval.targets)
    return FineTune(scores=scores, losses=run.losses)
