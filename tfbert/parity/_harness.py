"""Run the stages that were asked for, and write the report after each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from tfbert._base.console import duration, say, warn
from tfbert._base.errors import TfbertError
from tfbert._base.files import remove
from tfbert._base.hardware import usable_cores
from tfbert._config.run_config import RunConfig
from tfbert._training.describe import describe_job
from tfbert._training.prepare import prepare
from tfbert.parity._ablation import run_ablation
from tfbert.parity._about import describe
from tfbert.parity._accuracy import check_accuracy, run_accuracy
from tfbert.parity._baselines import Baseline
from tfbert.parity._benchmark import Pace
from tfbert.parity._checks import check_config, check_job, usable_baselines, warn_of_early_stopping
from tfbert.parity._cost import Estimate
from tfbert.parity._messages import Machine
from tfbert.parity._numerics import run_numerics
from tfbert.parity._pages.page import write_report
from tfbert.parity._process import SideError
from tfbert.parity._report import Report
from tfbert.parity._results import (
    Ablation,
    Accuracy,
    Failure,
    Numerics,
    Speed,
    StageResult,
    StageResults,
)
from tfbert.parity._speed import run_speed
from tfbert.parity._store import Store, check_folder, job_identity
from tfbert.parity._workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class ParityOptions:
    """The command's own flags, beside the run's settings."""

    out: Path
    stages: list[str]
    baselines: list[Baseline]
    seeds: int
    margin: float | None
    pace: Pace
    threads: int | None
    overwrite: bool
    arguments: list[str]  # the whole command line, for the report


@dataclass(frozen=True, kw_only=True)
class _Stage:
    name: str
    result_type: type[StageResult]
    measure: Callable[[], StageResult]
    options: object  # a stored result is kept only if these are unchanged
    estimated_seconds: float


def run_parity(config: RunConfig, options: ParityOptions) -> Report:
    check_folder(options.out)
    check_config(config)
    job = prepare(replace(config, tune_thresholds=bool(config.tune_thresholds)))
    check_job(job)
    baselines = usable_baselines(job, options.baselines, needs_one="speed" in options.stages)
    if "accuracy" in options.stages:
        check_accuracy(job)
    warn_of_early_stopping(job.config)

    work = options.out.resolve() / ".work"
    workspace = Workspace(job, options.out / "logs", work, options.threads or _physical_cores())
    try:
        remove(work)
        work.mkdir(parents=True)
        try:
            return _run_stages(workspace, config, replace(options, baselines=baselines))
        finally:
            remove(work)
    except OSError as error:
        raise TfbertError(
            f"cannot write to {options.out}: {error.strerror or error}. Free some space, or choose "
            "another --out."
        ) from None


def _physical_cores() -> int:
    usable = usable_cores()
    return min(usable, psutil.cpu_count(logical=False) or usable)


def _run_stages(workspace: Workspace, given: RunConfig, options: ParityOptions) -> Report:
    machine = _probe_machine(workspace)
    workspace = _on_machine(workspace, machine)
    _announce_job(workspace, machine)
    job = workspace.job
    about = describe(job, given, options.arguments, machine.hardware, workspace.threads)
    store = Store(options.out, job_identity(job, about), options.overwrite)
    workspace.write_inputs()

    stages = _chosen_stages(workspace, options, machine, store)
    _announce_wait([stage for stage in stages if not store.has(stage.name, stage.options)])
    results: dict[str, Any] = {}  # by the fields of StageResults
    for stage in stages:
        results[stage.name] = _run_stage(stage, store, workspace.logs)
        unfinished = [other.name for other in stages if other.name not in results]
        report = Report(about, StageResults(**results), unfinished)
        write_report(report, options.out)
    say("Saved", str(options.out / "report.html"))
    return report


def _probe_machine(workspace: Workspace) -> Machine:
    """Ask a child process for the device, so that this one loads no TensorFlow."""
    # The log stays out of the report's folder, which is not yet known to be this job's.
    scratch = replace(workspace, logs=workspace.work / "logs")
    try:
        with scratch.start("tfbert") as process:
            return process.ask("machine", Machine)
    except SideError as error:
        if error.is_user_error:
            raise TfbertError(error.reason) from None
        raise TfbertError(f"{error}. Reinstall tfbert.") from None


def _on_machine(workspace: Workspace, machine: Machine) -> Workspace:
    """Return the workspace with a definite device and precision, which every side uses."""
    job = workspace.job
    config = replace(job.config, device=machine.device.lower(), precision=machine.precision)
    return replace(workspace, job=replace(job, config=config))


def _announce_job(workspace: Workspace, machine: Machine) -> None:
    device = f"{machine.device} ({machine.hardware})"
    precision = machine.precision
    if precision == "int16":
        precision += f" (PyTorch is timed in {workspace.spec.baseline_precision})"
    say("Device", f"{device}, {precision}, threads: {workspace.threads}")
    for warning in machine.warnings:
        warn(warning)
    describe_job(workspace.job, workspace.job.plan)


def _chosen_stages(
    workspace: Workspace, options: ParityOptions, machine: Machine, store: Store
) -> list[_Stage]:
    """Return the stages that were asked for, in the order in which they run."""
    estimate = Estimate(workspace.job, machine.matmul_rate, options.pace)
    stages = [
        _Stage(
            name="numerics",
            result_type=Numerics,
            measure=partial(run_numerics, workspace),
            options=None,
            estimated_seconds=estimate.numerics(),
        ),
        _Stage(
            name="speed",
            result_type=Speed,
            measure=partial(run_speed, workspace, options.baselines, estimate),
            options=[[baseline.name for baseline in options.baselines], options.pace],
            estimated_seconds=estimate.speed(options.baselines),
        ),
        _Stage(
            name="ladder",
            result_type=Ablation,
            measure=partial(run_ablation, workspace, options.pace),
            options=options.pace,
            estimated_seconds=estimate.ablation(),
        ),
        _Stage(
            name="accuracy",
            result_type=Accuracy,
            measure=partial(run_accuracy, workspace, options.seeds, options.margin, store),
            options=[options.seeds, options.margin],
            estimated_seconds=estimate.accuracy(options.seeds),
        ),
    ]
    return [stage for stage in stages if stage.name in options.stages]


def _announce_wait(stages: list[_Stage]) -> None:
    if not stages:
        return
    total = duration(sum(stage.estimated_seconds for stage in stages))
    each = ", ".join(f"{stage.name} {duration(stage.estimated_seconds)}" for stage in stages)
    say("Time", f"roughly {total} ({each}). If you stop it, the same command resumes.")


def _run_stage(stage: _Stage, store: Store, logs: Path) -> StageResult | Failure:
    try:
        result = store.get_or_measure(stage.name, stage.result_type, stage.measure, stage.options)
    except SideError as error:
        warn(f"in the {stage.name} stage, {error}. Its log is in {logs}.")
        return Failure(str(error))
    if not isinstance(result, Ablation):  # the ablation compares no results
        say(stage.name.capitalize(), f"results: {result.verdict}")
    return result
