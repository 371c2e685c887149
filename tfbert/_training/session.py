"""Attempts at a run, from its last checkpoint, until one fits in memory."""

import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError, WorkerLost
from tfbert._base.files import write_text
from tfbert._base.options import option
from tfbert._base.signals import Signals
from tfbert._base.workers import Workers
from tfbert._config.config_files import to_yaml
from tfbert._config.run_config import RunConfig
from tfbert._engine.runtime import OUT_OF_MEMORY, Runtime
from tfbert._engine.training.trainer import Trainer
from tfbert._families.weights import Arrays
from tfbert._memory.plan import MemoryPlan, Planner
from tfbert._training.checkpoints import Checkpoints, RelayedCheckpoint
from tfbert._training.fingerprint import Fingerprint
from tfbert._training.first_head import with_fitted_head
from tfbert._training.full_disk import write_when_there_is_space
from tfbert._training.loop import Loop
from tfbert._training.results import write_results
from tfbert._training.run_folder import RunFolder
from tfbert._training.tensorboard import Line, scalars

# For the scores and the report's plots. They take seconds to import.
_NEEDED_AT_THE_END = ("sklearn.metrics", "matplotlib.figure", "matplotlib.backends.backend_svg")


def _import_in_background(importer: ThreadPoolExecutor) -> None:
    """Python is idle while XLA compiles."""
    for module in _NEEDED_AT_THE_END:
        importer.submit(import_module, module)


@dataclass
class Session:
    planner: Planner
    config: RunConfig
    runtime: Runtime
    folder: RunFolder
    digests: dict[str, str]
    signals: Signals
    began: float
    reload: Callable[[], Arrays]  # reads the starting tensors again, as an attempt uses them up
    workers: Workers
    strategy: Any

    def complete(self, memory: MemoryPlan, tensors: Arrays) -> tuple[RunConfig, dict[str, Any]]:
        """Train to the end, and return the settings as resolved and the metrics."""
        is_fresh_start = not self.folder.resume
        while True:
            config = replace(
                self.config,
                micro_batches=memory.micro_batches if memory.micro_batches > 1 else None,
                recompute="on" if memory.recompute else self.config.recompute,
            )
            if self.workers.is_chief:
                Fingerprint(self.digests, memory).write(self.folder)
                write_text(self.folder.config, to_yaml(config))
            try:
                return config, self._attempt(config, memory, tensors, is_fresh_start)
            except OUT_OF_MEMORY:
                pass  # retry outside this block, whose traceback holds the attempt's variables
            gc.collect()
            failed = memory
            memory = self.planner.smaller(failed)
            is_fresh_start = False
            problem = f"the {self.runtime.device} ran out of memory with {failed}"
            if self.workers.count > 1:  # the others are blocked in an all-reduce, and cannot retry
                settings = option("micro_batches", memory.micro_batches)
                if memory.recompute:
                    settings += f" {option('recompute', 'on')}"
                raise TfbertError(
                    f"{problem}. Start all workers again with {option('resume', True)} {settings}."
                )
            warn(f"{problem}; trying {memory}.")
            tensors = self.reload()

    def _attempt(
        self, config: RunConfig, memory: MemoryPlan, tensors: Arrays, is_fresh_start: bool
    ) -> dict[str, Any]:
        job = self.planner.job
        folder = self.folder
        workers = self.workers
        checkpoints = Checkpoints(folder, config) if workers.is_chief else None
        latest = checkpoints.rewind() if checkpoints else None
        saved = RelayedCheckpoint.of(latest, workers)
        logit_spread = None
        if not saved:
            tensors, logit_spread = with_fitted_head(
                job, self.runtime, tensors, memory.scoring_tokens, workers
            )
        trainer = Trainer(job, self.runtime, tensors, memory, self.strategy, workers.rank)
        with ExitStack() as stack:
            importer = stack.enter_context(ThreadPoolExecutor(1))
            trainer.replica.when_traced = partial(_import_in_background, importer)
            to_tensorboard = None
            if config.tensorboard and workers.is_chief:
                writer = scalars(folder.path / "tensorboard", folder.lines())
                to_tensorboard = stack.enter_context(writer)
            log = partial(self._log, to_tensorboard)
            loop = Loop(trainer, log, job.code.callbacks, checkpoints, self.signals, workers)
            loop.meter.lap_start = self.began
            loop.progress.logit_spread = logit_spread
            if saved:
                loop.restore(saved)
                say("Resume", f"from step {loop.progress.step:,} of {job.steps:,}")
            elif not is_fresh_start:
                say("Resume", "there is no checkpoint, so the run starts from its first step")
            if not saved and job.spec.is_trained_for_task and not job.score_on_corpus:
                loop.score_the_start()
            kept = loop.run()
        if checkpoints is None:  # only the chief has them
            return workers.from_chief(None)
        write = partial(self._write_result, loop)
        metrics = write_results(
            folder, config, trainer, loop, kept, self.planner, workers.count, write
        )
        checkpoints.finish()
        with suppress(WorkerLost):  # the results are saved, so a lost worker is no harm
            workers.from_chief(metrics)
        return metrics

    def _log(self, to_tensorboard: Callable[[Line], None] | None, line: Line) -> None:
        if self.workers.is_chief:
            write = partial(self.folder.log, line)
            write_when_there_is_space(write, self.folder.path, self.signals)
        if to_tensorboard:
            to_tensorboard(line)

    def _write_result(self, loop: Loop, write: Callable[[], None]) -> None:
        """If `write` fails, stop with a checkpoint. If even that fails, wait for space."""
        try:
            write()
            return
        except Exception as error:
            failure = error
        try:
            loop.save_finished()
        except OSError:
            write_when_there_is_space(write, self.folder.path, self.signals)
        else:
            raise failure
