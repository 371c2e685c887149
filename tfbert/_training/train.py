"""One training run, from a config to a run folder. TensorFlow loads once the job is checked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from tfbert._base.console import noting_caveats, say
from tfbert._base.files import atomic
from tfbert._base.imports import while_importing
from tfbert._base.signals import Signals, deferred
from tfbert._base.workers import Workers
from tfbert._checkpoints.json_files import read_json
from tfbert._config.config_files import make_config
from tfbert._config.run_config import RunConfig
from tfbert._contracts.job import Job
from tfbert._contracts.user_code import UserCode
from tfbert._data.readers.arrow import write_parquet
from tfbert._data.readers.table import Table
from tfbert._families.weights import Arrays, lay_out_as_ours
from tfbert._memory.budget import find_budget, require_room_to_load
from tfbert._memory.plan import MemoryPlan, Planner
from tfbert._training.describe import describe_job
from tfbert._training.fingerprint import Fingerprint, checked_fingerprint, digests_of
from tfbert._training.mining import read_negatives, write_negatives
from tfbert._training.prepare import prepare
from tfbert._training.run_folder import RunFolder
from tfbert._training.workers import agreed_memory, require_same_job

if TYPE_CHECKING:
    from tfbert._engine.runtime import Runtime


@dataclass(frozen=True)
class Run(os.PathLike[str]):
    """A finished run. It can stand wherever its folder's path can."""

    path: Path
    config: RunConfig
    metrics: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.path)


@noting_caveats()
def train(
    config: RunConfig, folder: RunFolder, tables: dict[str, Table], code: UserCode, workers: Workers
) -> Run:
    """Train, or resume, the run in `folder`. Of several workers, only the chief touches that."""
    began = perf_counter()
    with workers.together():
        job = _prepared(config, folder, tables, code)
        require_room_to_load(job.spec.bytes)
        tensors, digests = while_importing("tfbert._engine", lambda: _read_weights(job))

        from tfbert._engine.distributed.strategy import strategy_for
        from tfbert._engine.runtime import choose_runtime
        from tfbert._training.session import Session

        runtime = choose_runtime(
            config.device, config.precision, config.xla, job.spec.takes_float16
        )
    resolved = {"precision": runtime.precision, "device": runtime.device.lower()}
    config = make_config(None, asdict(job.config) | resolved)
    require_same_job(config, digests, workers)
    with workers.together():
        resumes = workers.is_chief and folder.continues
        fingerprint = checked_fingerprint(config, folder, digests) if resumes else None
    finished = _finished_run(config, folder, workers)
    if finished:
        return finished

    def reload() -> Arrays:
        moved = _prepared(config, folder, tables, code) if folder.holds(config.model) else job
        return moved.spec.tensors(config.seed)

    strategy = strategy_for(runtime, workers)
    planner, memory = _planned(job, runtime, strategy, fingerprint, workers)
    with _writing_run(folder, tables, workers) as signals:
        if job.negatives and workers.is_chief:
            write_negatives(folder.negatives, job.negatives)
        session = Session(
            planner=planner,
            config=config,
            runtime=runtime,
            folder=folder,
            digests=digests,
            signals=signals,
            began=began,
            reload=reload,
            workers=workers,
            strategy=strategy,
        )
        return Run(folder.path, *session.complete(memory, tensors))


def _finished_run(config: RunConfig, folder: RunFolder, workers: Workers) -> Run | None:
    """Return the run in the folder, if it is to be resumed and has nothing left to do."""
    is_finished = workers.is_chief and folder.continues and folder.metrics.exists()
    metrics = workers.from_chief(read_json(folder.metrics) if is_finished else None)
    if not metrics:
        return None
    say("Resume", f"{folder.path} is finished already")
    return Run(folder.path, make_config(folder.config, {}) if workers.is_chief else config, metrics)


def _planned(
    job: Job, runtime: "Runtime", strategy: Any, fingerprint: Fingerprint | None, workers: Workers
) -> tuple[Planner, MemoryPlan]:
    """Fit the job into memory, and tell the user how it will run."""
    replicas = strategy.num_replicas_in_sync if strategy else 1
    runtime.announce(job.plan.name, replicas)
    budget = find_budget(runtime.device, job.config.memory_limit, job.spec.bytes, runtime.pool())
    sharing = replicas // workers.count if runtime.device == "CPU" else 1
    planner = Planner(job, budget, runtime.compiles, replicas, sharing)
    memory = agreed_memory(planner, fingerprint, workers)
    describe_job(job, job.split_plan(memory.splits))
    planner.announce(memory)
    return planner, memory


@contextmanager
def _writing_run(
    folder: RunFolder, tables: dict[str, Table], workers: Workers
) -> Iterator[Signals]:
    """Hold the folder, and hold back signals until the run can stop without a loss."""
    writing = folder.writing(new_inputs=bool(tables)) if workers.is_chief else nullcontext()
    with deferred() as signals, writing:
        if workers.is_chief:
            _store_inputs(tables, folder)
        try:
            yield signals
        except (KeyboardInterrupt, SystemExit):
            if folder.can_resume():
                say("Stopped", f"to resume from the last checkpoint: {folder.resume_command}")
            raise
    if folder.mirror and workers.is_chief:
        folder.mirror.send_results()
    say("Saved", folder.name if workers.is_chief else f"{folder.name} by the chief")
    if signals.received:  # while the results were written
        raise signals.as_exception()


def _read_weights(job: Job) -> tuple[Arrays, dict[str, str]]:
    """Return the starting tensors, and the digests of the job's sources."""
    tensors = job.spec.tensors(job.config.seed)
    digests = digests_of(job, tensors)
    job.spec.carried  # noqa: B018  (read now, since the run may replace its own starting model)
    lay_out_as_ours(job.spec.rows, tensors)
    return tensors, digests


def _store_inputs(tables: dict[str, Table], folder: RunFolder) -> None:
    """Keep data that was given in memory, so that the run can be resumed and repeated."""
    for name, table in tables.items():
        with atomic(folder.input(name)) as temporary:
            write_parquet(table, temporary)


def _prepared(
    config: RunConfig, folder: RunFolder, tables: dict[str, Table], code: UserCode
) -> Job:
    """Prepare the job. If it starts from the run that it overwrites, that is now in `.replaced`."""
    is_unfinished = (folder.replaced / "model").exists() and not folder.metrics.exists()
    has_mined = config.mine_negatives and folder.continues and folder.negatives.exists()
    negatives = read_negatives(folder.negatives) if has_mined else None
    if not (is_unfinished and folder.holds(config.model)):
        return prepare(config, tables, code, negatives)
    job = prepare(replace(config, model=str(folder.replaced / "model")), tables, code, negatives)
    return replace(job, config=replace(job.config, model=str(folder.path.resolve())))
