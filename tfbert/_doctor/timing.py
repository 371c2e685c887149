"""Time a job's input pipeline and its training step, each without the other."""

import math
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from tfbert._base.console import stage
from tfbert._base.errors import TfbertError
from tfbert._base.hardware import peak_memory, process_age
from tfbert._contracts.job import Job
from tfbert._doctor.advice import best_change
from tfbert._engine import tf
from tfbert._engine.runtime import OUT_OF_MEMORY, choose_runtime
from tfbert._engine.training.trainer import Trainer
from tfbert._memory.budget import find_budget
from tfbert._memory.plan import Planner
from tfbert._training.describe import describe_job

_SECONDS = 3.0  # for each timing, if its steps are short enough
_MOST_STEPS = 200
_TRACED_STEPS = 5
_READ_AHEAD = 8  # the pipeline may have so many steps ready before the clock starts
_FORWARD_SHARE = 1 / 3  # of a step's FLOPs


def time_job(job: Job, machine: dict[str, Any], profile: Path | None) -> dict[str, Any]:
    """Return the timings, estimates and advice that `tfbert doctor --json` prints as "job"."""
    config = job.config
    runtime = choose_runtime(config.device, config.precision, config.xla, job.spec.takes_float16)
    budget = find_budget(runtime.device, config.memory_limit, pool=runtime.pool())
    planner = Planner(job, budget, runtime.compiles)
    memory = planner.choose()
    runtime.announce(job.plan.name)
    describe_job(job, job.split_plan(memory.micro_batches))
    try:
        trainer = Trainer(job, runtime, job.spec.tensors(config.seed), memory)
        start_seconds = process_age()
        with stage("Timing", "the input alone"):
            input_seconds = _input_seconds(trainer)
        with stage("Timing", "the step alone, once it is compiled"):
            compile_seconds, step_seconds = _step_seconds(trainer)
        if profile:
            _trace(trainer, profile)
    except OUT_OF_MEMORY:
        raise TfbertError(
            f"the {runtime.device} ran out of memory with {memory}. train would continue with "
            f"{planner.smaller(memory)}; set that to time it."
        ) from None

    pool = runtime.pool()
    phase_seconds = {
        "starting": start_seconds,
        "compiling": compile_seconds,
        "scoring": _estimate_scoring_seconds(trainer, step_seconds),
        "training": job.steps * max(input_seconds, step_seconds),
    }
    timings = {
        "bottleneck": "input" if input_seconds > step_seconds else "model",
        "input_seconds_per_step": input_seconds,
        "step_seconds": step_seconds,
        "padding_share": 1 - trainer.plan.real_token_share,
        "precision": runtime.precision,
        "steps": job.steps,
        "memory": {
            **asdict(memory),
            "plan": str(memory),
            "budget": str(budget),
            "estimated_bytes": planner.need(memory),
            "host_peak_bytes": peak_memory(),
            "device_peak_bytes": pool.peak if pool else None,
        },
        "expected_seconds": sum(phase_seconds.values()),
        "seconds": phase_seconds,
        "profile": str(profile) if profile else None,
    }
    timings["advice"] = best_change(job, machine, timings)
    return timings


def _input_seconds(trainer: Trainer) -> float:
    """Return the time that the input pipeline takes for one step's data."""
    # One long epoch, so that the start of a short one does not count many times over.
    steps = [step % trainer.job.plan.steps_per_epoch for step in range(_MOST_STEPS)]
    stream = trainer.steps(0, steps)
    next(stream)
    start = perf_counter()
    count = 0
    for count, _ in enumerate(stream, start=1):
        if count >= 3 * _READ_AHEAD and perf_counter() - start > _SECONDS:
            break
    return (perf_counter() - start) / count


def _step_seconds(trainer: Trainer) -> tuple[float, float]:
    """Return the time to compile, and the mean time of a step over the first epoch's shapes."""
    epoch = trainer.plan.epoch(0)
    steps = range(trainer.job.plan.steps_per_epoch)
    layouts = [epoch.step(step * trainer.memory.micro_batches).layout for step in steps]
    seconds_per_layout = _SECONDS / len(trainer.plan.layouts)
    compile_seconds = 0.0
    epoch_seconds = 0.0
    for layout, count in Counter(layouts).items():
        (step,) = trainer.steps(0, [layouts.index(layout)])
        first = _time_step(trainer, step)
        repeats = [_time_step(trainer, step)]
        while sum(repeats) < seconds_per_layout:
            repeats.append(_time_step(trainer, step))
        typical = float(np.median(repeats))
        compile_seconds += max(0.0, first - typical)
        epoch_seconds += count * typical
    return compile_seconds, epoch_seconds / len(layouts)


def _time_step(trainer: Trainer, step: Any) -> float:
    start = perf_counter()
    trainer.step(*step)["loss"].numpy()  # waits for the device
    return perf_counter() - start


def _estimate_scoring_seconds(trainer: Trainer, step_seconds: float) -> float:
    """Return the time to score the eval rows after every epoch, judged by their tokens."""
    job = trainer.job
    if not job.eval:
        return 0.0
    epochs = math.ceil(job.steps / job.plan.steps_per_epoch)
    epoch_seconds = job.plan.steps_per_epoch * step_seconds
    token_ratio = job.eval.sizes().totals.sum() / trainer.plan.computed_tokens
    return float(epochs * token_ratio * epoch_seconds * _FORWARD_SHARE)


def _trace(trainer: Trainer, folder: Path) -> None:
    """Write a profiler trace of the first few steps."""
    steps = range(min(_TRACED_STEPS, trainer.job.plan.steps_per_epoch))
    with stage("Tracing", f"{len(steps)} steps"), tf.profiler.experimental.Profile(str(folder)):
        for number, step in enumerate(trainer.steps(0, steps)):
            with tf.profiler.experimental.Trace("train", step_num=number, _r=1):
                _time_step(trainer, step)
