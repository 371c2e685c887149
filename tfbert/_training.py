"""One training run, from a config to a run folder. TensorFlow loads once the job is checked."""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

from tfbert._checkpoints.family import Arrays
from tfbert._checkpoints.layout import read_json
from tfbert._config import RunConfig, make_config
from tfbert._console import say
from tfbert._data.sources import write_parquet
from tfbert._data.table import Table
from tfbert._files import atomic
from tfbert._job import Job, prepare
from tfbert._memory.budget import find_budget, require_room_to_load
from tfbert._memory.plan import Planner
from tfbert._runs.folder import RunFolder
from tfbert._runs.origin import STARTING_MODEL, Origin, digests_of, require_same_settings
from tfbert._runs.signals import deferred


def train(
    config: RunConfig, folder: RunFolder, tables: dict[str, Table], callbacks: Sequence[Any] = ()
) -> tuple[RunConfig, dict[str, Any]]:
    """Return the settings as resolved, and the metrics."""
    began = perf_counter()
    job = _prepared(config, folder, tables)
    require_room_to_load(job.start.bytes)
    tensors = job.start.tensors(config.seed)
    digests = digests_of(job, tensors)

    from tfbert._engine.run import Run
    from tfbert._engine.runtime import choose_runtime

    runtime = choose_runtime(config.device, config.precision, config.xla, job.start.takes_float16)
    config = replace(job.config, precision=runtime.precision, device=runtime.device.lower())
    origin = None
    if folder.continues:
        require_same_settings(before := make_config(folder.config, {}), config, folder)
        if origin := Origin.read(folder):
            if folder.metrics.exists() and folder.holds(config.model):
                digests[STARTING_MODEL] = origin.digests[STARTING_MODEL]  # the run has replaced it
            origin.require_same(digests, folder)
        if folder.metrics.exists():
            say("Resume", f"{folder.path} is finished already")
            return before, read_json(folder.metrics)
    runtime.announce(job.plan.name)
    budget = find_budget(runtime.device, config.memory_limit, job.start.bytes)
    planner = Planner(job, budget, runtime.compiles)
    memory = planner.choose(origin.memory if origin else None)
    job.describe(job.split(memory.micro_batches))
    planner.announce(memory)

    def reload() -> Arrays:
        moved = _prepared(config, folder, tables) if folder.holds(config.model) else job
        return moved.start.tensors(config.seed)

    with deferred() as signals, folder.writing(new_inputs=bool(tables)):
        for name, table in tables.items():
            with atomic(folder.input(name)) as spare:
                write_parquet(table, spare)
        run = Run(planner, config, runtime, folder, digests, callbacks, signals, began, reload)
        try:
            config, metrics = run.complete(memory, tensors)
        except (KeyboardInterrupt, SystemExit):
            if folder.can_go_on():
                say("Stopped", f"to go on from the last checkpoint: {folder.resume_command}")
            raise
    say("Saved", str(folder.path))
    if signals.received:  # while the results were written
        raise signals.as_exception()
    return config, metrics


def _prepared(config: RunConfig, folder: RunFolder, tables: dict[str, Table]) -> Job:
    """A run that starts from the one it replaces finds that one set aside."""
    is_unfinished = (folder.replaced / "model").exists() and not folder.metrics.exists()
    if not (is_unfinished and folder.holds(config.model)):
        return prepare(config, tables)
    job = prepare(replace(config, model=str(folder.replaced / "model")), tables)
    return replace(job, config=replace(job.config, model=str(folder.path.resolve())))
