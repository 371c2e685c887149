"""The accuracy stage: full fine-tunes on both sides, paired by seed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfbert._base.console import progress, say
from tfbert._base.errors import TfbertError
from tfbert._specs.job import Job
from tfbert._tasks.base import is_better
from tfbert.parity._arena import Arena, batches_of, varied
from tfbert.parity._results import as_results
from tfbert.parity._verdict import judge_scores

_MARGIN = 0.01
Keep = Callable[[str, Callable[[], dict[str, Any]]], dict[str, Any]]


def check_accuracy(job: Job) -> None:
    if job.eval is None:
        raise TfbertError("the accuracy stage needs scores. Give --eval, or a holdout above 0.")
    if job.config.metric == "loss":
        choice = job.spec.task.metrics[0]
        raise TfbertError(
            f"the accuracy stage compares a score, not the loss. Try --metric {choice}."
        )


def run_accuracy(arena: Arena, count: int, margin: float | None, keep: Keep) -> dict[str, Any]:
    """`keep` stores each seed's result, or returns the one it has."""
    config, metric = arena.job.config, str(arena.job.config.metric)
    seeds, pairs = [(config.seed + i) % 2**31 for i in range(count)], []
    for seed in seeds:
        pairs.append(keep(f"accuracy-seed-{seed}", partial(_pair, arena, seed)))
        both = ", ".join(f"{side} {_score(run, metric):.4f}" for side, run in pairs[-1].items())
        say(f"Seed {seed}", f"{metric}: {both}")
    scores = {side: [_score(pair[side], metric) for pair in pairs] for side in pairs[0]}
    sign = 1 if is_better(metric, 1, 0) else -1
    if margin is None:  # an error has the labels' scale, so its margin is relative
        margin = _MARGIN if sign > 0 else _MARGIN * float(np.mean(scores["pytorch"]))
        margin *= 100 if metric == "bleu" else 1
    return judge_scores(scores["tfbert"], scores["pytorch"], margin, sign) | {
        "metric": metric,
        "seeds": seeds,
        "scores": scores,
        "losses": {side: run["losses"] for side, run in pairs[0].items()},
    }


def _score(run: dict[str, Any], metric: str) -> float:
    return float("nan") if run["scores"][metric] is None else run["scores"][metric]


def _pair(arena: Arena, seed: int) -> dict[str, Any]:
    job = varied(arena.job, None, {"seed": seed})
    assert job.eval

    def fine_tune(name: str, **request: Any) -> dict[str, Any]:
        words = f"steps of {name.split('-')[0]} with seed {seed}"
        with progress("Accuracy", job.steps) as update, arena.start(name) as worker:
            update(0, words)
            return worker.ask("fine_tune", lambda n: update(n, words), seed=seed, **request)

    ours = fine_tune("tfbert")
    theirs = fine_tune("torch-tuned", head=arena.write_head(seed), batches=batches_of(job))
    if (logits := as_results(job.spec.task.head, theirs.pop("logits"))) is not None:
        theirs["scores"] = job.spec.task.scores(logits, job.eval.targets)
    else:
        theirs["scores"] = dict.fromkeys(job.spec.task.metrics)
    return {"tfbert": ours, "pytorch": theirs}
