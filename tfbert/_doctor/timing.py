"""A job's input and its step, each timed without the other."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from tfbert._base.console import stage
from tfbert._base.errors import TfbertError
from tfbert._base.hardware import peak_memory, process_age
from tfbert._doctor.advice import best_change
from tfbert._engine import tf
from tfbert._engine.runtime import OUT_OF_MEMORY, choose_runtime
from tfbert._engine.trainer import Trainer
from tfbert._memory.budget import find_budget
from tfbert._memory.plan import Planner
from tfbert._specs.job import Job

_SECONDS = 3.0  # for each timing, if its steps are short enough
_MOST_STEPS, _TRACED_STEPS = 200, 5
_READ_AHEAD = 8  # the pipeline may have so many steps ready before the clock starts
_FORWARD_SHARE = 1 / 3  # of a step's arithmetic


def time_job(job: Job, machine: dict[str, Any], profile: Path | None) -> dict[str, Any]:
    config = job.config
    runtime = choose_runtime(config.device, config.precision, config.xla, job.spec.takes_float16)
    budget = find_budget(runtime.device, config.memory_limit)
    planner = Planner(job, budget, runtime.compiles)
    memory = planner.choose()
    runtime.announce(job.plan.name)
    job.describe(job.split(memory.micro_batches))
    try:
        trainer = Trainer(job, runtime, job.spec.tensors(config.seed), memory)
        starting = process_age()
        with stage("Timing", "the input alone"):
            input_seconds = _input_seconds(trainer)
        with stage("Timing", "the step alone, once it is compiled"):
            compiling, stepping = _step_seconds(trainer)
        if profile:
            _trace(trainer, profile)
    except OUT_OF_MEMORY:
        raise TfbertError(
            f"the {runtime.device} ran out of memory with {memory}. train would go on with "
            f"{planner.smaller(memory)}; set that to time it."
        ) from None
    scoring = 0.0
    if job.eval:
        share = job.eval.sizes().totals.sum() / trainer.plan.computed_tokens
        epochs = -(-job.steps // job.plan.steps_per_epoch)
        scoring = float(epochs * share * job.plan.steps_per_epoch * stepping * _FORWARD_SHARE)
    parts = {"starting": starting, "compiling": compiling, "scoring": scoring}
    parts["training"] = job.steps * max(input_seconds, stepping)
    found = {
        "bottleneck": "input" if input_seconds > stepping else "model",
        "input_seconds_per_step": input_seconds,
        "step_seconds": stepping,
        "padding_share": 1 - trainer.plan.real_token_share,
        "precision": runtime.precision,
        "steps": job.steps,
        "memory": asdict(memory)
        | {
            "plan": str(memory),
            "budget": str(budget),
            "estimated_bytes": planner.need(memory),
            "host_peak_bytes": peak_memory(),
        },
        "expected_seconds": sum(parts.values()),
        "seconds": parts,
        "profile": profile and str(profile),
    }
    return found | {"advice": best_change(job, machine, found)}


def _input_seconds(trainer: Trainer) -> float:
    """As one long epoch, so that a short one's start does not count many times over."""
    steps = np.resize(np.arange(trainer.job.plan.steps_per_epoch), _MOST_STEPS).tolist()
    stream = trainer.steps(0, steps)
    next(stream)
    start, count = perf_counter(), 0
    for count, _ in enumerate(stream, start=1):
        if count >= 3 * _READ_AHEAD and perf_counter() - start > _SECONDS:
            break
    return (perf_counter() - start) / count


def _step_seconds(trainer: Trainer) -> tuple[float, float]:
    """The time to compile, and a mean step's time, over the shapes as often as they come."""
    plan, parts = trainer.plan, trainer.memory.micro_batches
    epoch = plan.epoch(0)
    steps = range(trainer.job.plan.steps_per_epoch)
    shapes = [epoch.step(step * parts).layout for step in steps]
    compiling = total = 0.0
    for shape, count in Counter(shapes).items():
        (step,) = trainer.steps(0, [shapes.index(shape)])
        times: list[float] = []
        while len(times) < 2 or sum(times[1:]) < _SECONDS / len(plan.layouts):
            start = perf_counter()
            trainer.step(*step)["loss"].numpy()
            times.append(perf_counter() - start)
        compiling += max(0.0, times[0] - (seconds := float(np.median(times[1:]))))
        total += count * seconds
    return compiling, total / len(shapes)


def _trace(trainer: Trainer, folder: Path) -> None:
    steps = range(min(_TRACED_STEPS, trainer.job.plan.steps_per_epoch))
    with stage("Tracing", f"{len(steps)} steps"), tf.profiler.experimental.Profile(str(folder)):
        for number, step in enumerate(trainer.steps(0, steps)):
            with tf.profiler.experimental.Trace("train", step_num=number, _r=1):
                trainer.step(*step)["loss"].numpy()
