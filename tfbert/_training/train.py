"""One training run, from a config to a run folder. TensorFlow loads once the job is checked."""

from contextlib import nullcontext, suppress
from dataclasses import asdict, astuple, replace
from pathlib import Path
from time import perf_counter
from typing import Any

from tfbert._base.console import noting_caveats, say
from tfbert._base.errors import TfbertError
from tfbert._base.files import atomic
from tfbert._base.imports import while_importing
from tfbert._base.signals import deferred
from tfbert._base.workers import ALONE, Workers, read_cluster
from tfbert._checkpoints.json_files import read_json
from tfbert._config.run_config import RunConfig, make_config, read_settings
from tfbert._data.readers.arrow import write_parquet
from tfbert._data.readers.table import Table
from tfbert._families.weights import Arrays, lay_out_as_ours
from tfbert._memory.budget import find_budget, require_room_to_load
from tfbert._memory.plan import MemoryPlan, Planner
from tfbert._specs.job import Job
from tfbert._specs.user_code import UserCode
from tfbert._training.describe import describe_job
from tfbert._training.origin import (
    STARTING_MODEL,
    Origin,
    digests_of,
    require_same_job,
    require_same_settings,
)
from tfbert._training.prepare import prepare
from tfbert._training.run_folder import RunFolder


def joined_workers(config: Any, out: Any, settings: dict[str, Any]) -> Workers:
    """They meet before any other work, so that one's mistake reaches the others."""
    cluster = read_cluster()
    if not cluster:
        return ALONE
    from tfbert._engine.cluster import join

    # TensorFlow fixes its devices as it joins. A mistake in these files is named afterwards.
    for file in (config, out and RunFolder(Path(out)).config):
        with suppress(TfbertError):
            settings = read_settings(file) | settings
    return join(cluster, settings.get("device", "auto"))


@noting_caveats()
def train(
    config: RunConfig,
    folder: RunFolder,
    tables: dict[str, Table],
    code: UserCode,
    workers: Workers,
) -> tuple[RunConfig, dict[str, Any]]:
    """Return the settings as resolved, and the metrics. Only the chief touches the folder."""
    began = perf_counter()
    with workers.together():
        job = _prepared(config, folder, tables, code)
        require_room_to_load(job.spec.bytes)
        tensors, digests = while_importing("tfbert._engine", lambda: _read_weights(job))

        from tfbert._engine.runtime import choose_runtime
        from tfbert._engine.strategy import strategy_for
        from tfbert._training.session import Session

        runtime = choose_runtime(
            config.device, config.precision, config.xla, job.spec.takes_float16
        )
    config = replace(job.config, precision=runtime.precision, device=runtime.device.lower())
    require_same_job(config, digests, workers)
    with workers.together():
        goes_on = workers.is_chief and folder.continues
        origin = _checked_origin(config, folder, digests) if goes_on else None
    is_finished = goes_on and folder.metrics.exists()
    metrics = workers.from_chief(read_json(folder.metrics) if is_finished else None)
    if metrics:
        say("Resume", f"{folder.path} is finished already")
        return make_config(folder.config, {}) if workers.is_chief else config, metrics

    strategy = strategy_for(runtime, workers)
    replicas = strategy.num_replicas_in_sync if strategy else 1
    runtime.announce(job.plan.name, replicas)
    budget = find_budget(runtime.device, config.memory_limit, job.spec.bytes, runtime.pool())
    sharing = replicas // workers.count if runtime.device == "CPU" else 1
    planner = Planner(job, budget, runtime.compiles, replicas, sharing)
    memory = _agreed_memory(planner, origin, workers)
    describe_job(job, job.split_plan(memory.splits))
    planner.announce(memory)

    def reload() -> Arrays:
        moved = _prepared(config, folder, tables, code) if folder.holds(config.model) else job
        return moved.spec.tensors(config.seed)

    writing = folder.writing(new_inputs=bool(tables)) if workers.is_chief else nullcontext()
    with deferred() as signals, writing:
        if workers.is_chief:
            _store_inputs(tables, folder)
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
        try:
            config, metrics = session.complete(memory, tensors)
        except (KeyboardInterrupt, SystemExit):
            if folder.can_go_on():
                say("Stopped", f"to go on from the last checkpoint: {folder.resume_command}")
            raise
    say("Saved", str(folder.path) if workers.is_chief else f"{folder.path} by the chief")
    if signals.received:  # while the results were written
        raise signals.as_exception()
    return config, metrics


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
        with atomic(folder.input(name)) as spare:
            write_parquet(table, spare)


def _checked_origin(config: RunConfig, folder: RunFolder, digests: dict[str, str]) -> Origin | None:
    require_same_settings(config, folder)
    origin = Origin.read(folder)
    if origin:
        if folder.metrics.exists() and folder.holds(config.model):
            digests[STARTING_MODEL] = origin.digests[STARTING_MODEL]  # the run has replaced it
        origin.require_same(digests, folder)
    return origin


def _agreed_memory(planner: Planner, origin: Origin | None, workers: Workers) -> MemoryPlan:
    """All replicas run one shape, so the worker with the least room decides."""
    stored = workers.from_chief(origin and asdict(origin.memory))
    with workers.together():
        own = planner.choose(MemoryPlan(**stored) if stored else None)
    micro_batches, recomputes, tokens, _ = zip(*workers.gather(astuple(own)), strict=True)
    return MemoryPlan(max(micro_batches), any(recomputes), min(tokens), own.replicas)


def _prepared(
    config: RunConfig, folder: RunFolder, tables: dict[str, Table], code: UserCode
) -> Job:
    """A run that starts from the one it replaces finds that one set aside."""
    is_unfinished = (folder.replaced / "model").exists() and not folder.metrics.exists()
    if not (is_unfinished and folder.holds(config.model)):
        return prepare(config, tables, code)
    job = prepare(replace(config, model=str(folder.replaced / "model")), tables, code)
    return replace(job, config=replace(job.config, model=str(folder.path.resolve())))
