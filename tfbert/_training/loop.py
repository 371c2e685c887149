"""The loop around the step: progress, history, evaluation, stopping and resuming."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from threading import Lock
from time import perf_counter
from typing import Any, NamedTuple

import keras
import numpy as np

from tfbert._base.console import (
    caveat,
    counter,
    duration,
    progress,
    say,
    say_routinely,
    stage,
    warn,
)
from tfbert._base.errors import WorkerLost, is_disk_full
from tfbert._base.hardware import process_age
from tfbert._base.signals import STOP_SIGNALS, Signals
from tfbert._base.workers import ALONE, Workers
from tfbert._contracts.scores import Metric, describe_scores
from tfbert._data.batching.batch import FILLER
from tfbert._engine.prediction.predictor import Predictor
from tfbert._engine.training.trainer import StepCall, Trainer
from tfbert._families.weights import Arrays
from tfbert._models import Tensors
from tfbert._tasks.registry import all_metrics
from tfbert._training.callback_model import model_for_callbacks
from tfbert._training.checkpoints import Checkpoints, RelayedCheckpoint
from tfbert._training.first_head import scale_head
from tfbert._training.meter import Meter, Tally
from tfbert._training.progress import Progress
from tfbert._training.scorer import Scorer

_SECONDS_BETWEEN_UPDATES = 2.0


class EvalResults(NamedTuple):
    """Both are None for a run without an eval set."""

    scores: dict[str, Any] | None
    outputs: np.ndarray | None


class Loop:
    def __init__(
        self,
        trainer: Trainer,
        log: Callable[[dict[str, Any]], None],
        callbacks: Sequence[keras.callbacks.Callback] = (),
        checkpoints: Checkpoints | None = None,
        signals: Signals | None = None,
        workers: Workers = ALONE,
    ) -> None:
        self._trainer = trainer
        self._job = trainer.job
        self._log = log
        self._checkpoints = checkpoints
        self._signals = signals or Signals()
        self._workers = workers
        self._scorer = Scorer(trainer, workers)
        self._epochs = math.ceil(self._job.steps / self._job.plan.steps_per_epoch)
        self._model = model_for_callbacks(trainer) if callbacks else None
        self._callbacks = keras.callbacks.CallbackList(
            list(callbacks),
            model=self._model,
            epochs=self._epochs,
            steps=self._job.plan.steps_per_epoch,
            verbose=0,
        )
        self.meter = Meter()
        self.progress = Progress()
        self._unread: list[tuple[int, Tensors]] = []  # each call's number of steps, and results
        self._best: Arrays = {}  # with keep_best

    def restore(self, saved: RelayedCheckpoint) -> None:
        self.progress = Progress(**saved.state["progress"])
        self.meter.timeline = saved.state["timeline"]
        self._scorer.restore(saved.state["scoring"])
        self._trainer.restore(saved.arrays("state"))
        self._best = dict(saved.arrays("best"))

    def score_the_start(self) -> None:
        self.meter.lap("starting")
        scores = self._scored(can_pause=False).scores
        if scores:
            say("Before", describe_scores(scores))
        self.progress.first_scores = scores

    @property
    def predictor(self) -> Predictor:
        return self._scorer.predictor

    def run(self) -> EvalResults:
        """Train to the end, leave the weights to keep in the trainer, and return their results."""
        now = self.progress
        if now.kept_epoch:
            return EvalResults(now.kept_scores, self._scored(can_pause=False).outputs)
        self._callbacks.on_train_begin()
        for epoch in range(now.scored_epochs + 1, self._epochs + 1):
            self._callbacks.on_epoch_begin(epoch - 1)
            with self._saving_if_cut_off():
                self._train_epoch(epoch)
                results = self._scored(can_pause=True)
            self._end_epoch(epoch, results.scores)
            if self._has_stopped_improving(epoch) or self._on_any_worker(self._is_stopped):
                break
        self._callbacks.on_train_end()
        if now.skipped == now.step:
            raise now.diverged()
        if now.skipped:
            caveat(f"{now.skipped:,} of {now.step:,} steps were not finite, and changed nothing.")
        return self._keep(epoch, results)

    def save_finished(self) -> None:
        """Save a checkpoint from which the results can be written. It needs no optimizer state."""
        if self._checkpoints:
            groups = {"state": self._trainer.learned().items()}
            self._checkpoints.save(self.progress.step, self._state(), groups)

    def _end_epoch(self, epoch: int, scores: dict[str, Any] | None) -> None:
        now = self.progress
        if scores:
            # A few rows take dozens of epochs to fill a few-shot run's steps.
            config = self._job.config
            is_routine = not config.max_steps and config.epochs < epoch < self._epochs
            tell = say_routinely if is_routine else say
            tell(f"Epoch {epoch}", describe_scores(scores))
        self._write_line(epoch, {"eval": scores} if scores else {})
        if self._model:
            logs = {"loss": self._epoch_loss(epoch)}
            for name, value in (scores or {}).items():
                if isinstance(value, float):
                    logs[f"val_{name}"] = value
            self._callbacks.on_epoch_end(epoch - 1, logs)
        now.epoch_losses.clear()
        now.scored_epochs = epoch
        if scores and self._is_best_so_far(scores):
            now.best_epoch = epoch
            now.best_scores = scores
            self._best.clear()  # first, so that two copies are never held
            if self._job.config.keep_best:
                self._best = self._trainer.learned()

    def _is_best_so_far(self, scores: dict[str, Any]) -> bool:
        best = self.progress.best_scores
        name = str(self._job.config.metric)
        metric = all_metrics().get(name, Metric(name))  # a user's own counts higher as better
        return best is None or metric.is_better(scores[metric.name], than=best[metric.name])

    def _has_stopped_improving(self, epoch: int) -> bool:
        config = self._job.config
        best_epoch = self.progress.best_epoch
        if not best_epoch or epoch - best_epoch != config.early_stopping:
            return False
        say("Stopping", f"{config.metric} has not improved since epoch {best_epoch}")
        return True

    def _on_any_worker(self, is_true_here: bool) -> bool:
        (count,) = self._workers.sum([int(is_true_here)])
        return count > 0

    def _keep(self, epoch: int, results: EvalResults) -> EvalResults:
        """Given the last epoch's results, choose the weights to keep, and return theirs."""
        trainer = self._trainer
        now = self.progress
        if self._best and now.best_epoch:
            say("Keeping", f"epoch {now.best_epoch}, which had the best {self._job.config.metric}")
            trainer.restore(self._best.items())
            if now.best_epoch != epoch:
                results = self._scored(can_pause=False)
            epoch = now.best_epoch
            results = results._replace(scores=now.best_scores)
        elif self._on_any_worker(bool(self._model)):  # a callback may have put weights back
            if trainer.memory.replicas > 1:
                trainer.restore(self._workers.arrays_from_chief(trainer.learned().items()))
            results = self._scored(can_pause=False)
        if now.logit_spread:
            scale_head(trainer, self.predictor, now.logit_spread, self._workers)
            results = self._scored(can_pause=False)
        now.kept_epoch = epoch
        now.kept_scores = results.scores
        return results

    def _epoch_loss(self, epoch: int) -> float:
        plan = self._job.plan
        steps_done = self.progress.step - (epoch - 1) * plan.steps_per_epoch
        examples = plan.epoch(epoch - 1).examples[:steps_done]
        return self.progress.epoch_loss(np.count_nonzero(examples != FILLER, axis=1))

    @contextmanager
    def _saving_if_cut_off(self) -> Iterator[None]:
        """Save a checkpoint if a worker or the console is lost between two steps."""
        try:
            with self._workers.needing_all():
                yield
        except (WorkerLost, BrokenPipeError):  # a callback may print to a closed pipe
            if 0 < self.progress.step == self._trainer.state["step"].numpy():
                self._save()
            raise

    @property
    def _is_stopped(self) -> bool:
        self.progress.is_stopped |= bool(getattr(self._model, "stop_training", False))
        return self.progress.is_stopped

    def _train_epoch(self, epoch: int) -> None:
        job = self._job
        steps_before = (epoch - 1) * job.plan.steps_per_epoch
        count = min(job.plan.steps_per_epoch, job.steps - steps_before)
        first = count if self._is_stopped else self.progress.step - steps_before
        # Callbacks and other workers need each step's results before the next one starts.
        reads_each_step = bool(self._model) or self._workers.count > 1
        with progress("Training", job.steps) as update:
            self.meter.lap("starting")
            shown_at = waiting_since = perf_counter()
            groups = self._group_steps(range(first, count), steps_before, reads_each_step)
            for call in self._trainer.calls(epoch - 1, groups):
                waited = perf_counter() - waiting_since
                index = call.steps[-1]
                step = steps_before + index + 1
                self._callbacks.on_train_batch_begin(index)
                counted_in = self._start(call, waited)
                is_last = index == count - 1
                is_logged = step % job.config.log_every == 0
                is_stack = len(call.steps) > 1
                is_due = self._checkpoints and self._checkpoints.is_due(step)
                is_stale = perf_counter() - shown_at > _SECONDS_BETWEEN_UPDATES
                if is_last or is_logged or is_due or is_stale or is_stack or reads_each_step:
                    self._read_results()
                    self._callbacks.on_train_batch_end(index, dict(self.progress.latest))
                loss = self.progress.loss
                # An epoch's last line of history waits for its scores.
                if is_logged and not (is_last or self._is_stopped):
                    self._write_line(epoch, {})
                signal = self._agree_with_workers(call, counted_in)
                if not self._unread:  # the step's time and its tokens are both counted
                    update(step, self._status(epoch, loss))
                    shown_at = perf_counter()
                if signal:
                    self._save()
                    raise Signals(signal).as_exception()
                if is_due:
                    self._save_if_there_is_room()
                if self._is_stopped:
                    break
                waiting_since = perf_counter()

    def _group_steps(self, indices: range, steps_before: int, one_by_one: bool) -> list[list[int]]:
        """Return the steps of each call. A call ends where a checkpoint is asked for."""
        most = 1 if one_by_one else self._trainer.steps_in_a_call
        every = self._job.config.checkpoint_every
        groups: list[list[int]] = []
        for index in indices:
            follows_checkpoint = every and (steps_before + index) % every == 0
            if not groups or len(groups[-1]) == most or follows_checkpoint:
                groups.append([])
            groups[-1].append(index)
        return groups

    def _agree_with_workers(self, call: StepCall, counted_in: Tally) -> int | None:
        """Count all workers' tokens, and return a signal that any has had, so all stop as one."""
        own = list(call.tally)
        own.append(int(self._is_stopped))
        own += [int(self._signals.received == signal) for signal in STOP_SIGNALS]
        examples, real, computed, stops, *by_signal = self._workers.sum(own)
        counted_in.count(len(call.steps), examples, real, computed)
        self.progress.is_stopped = stops > 0
        received = (signal for signal, count in zip(STOP_SIGNALS, by_signal, strict=True) if count)
        return next(received, None)

    def _start(self, call: StepCall, waited: float) -> Tally:
        """Start the call, and return its tally. A shape's first call compiles, so counts apart."""
        trainer = self._trainer
        meter = self.meter
        if call.layout in trainer.layouts:
            self._unread.append((len(call.steps), trainer.run(call)))
            meter.wait(waited)
            return meter.steady
        self._read_results()
        topic = "Compiling" if trainer.runtime.compiles else "Tracing"
        shape = f"shape {len(trainer.layouts) + 1} of {len(trainer.plan.layouts)}"
        with stage(topic, f"the training step ({shape})"):
            results = trainer.run(call)
            results["loss"].numpy()
        self._unread.append((len(call.steps), results))
        meter.shapes += 1
        meter.first.seconds += meter.lap("compiling")
        meter.seconds_to_first_step = meter.seconds_to_first_step or process_age()
        return meter.first

    def _read_results(self) -> None:
        """Record all unread results. This is the one place where the host waits for the device."""
        if self._unread:
            for count, results in self._unread:
                self._record(count, results)
            self._unread.clear()
            self.meter.steady.seconds += self.meter.lap("computing")

    def _record(self, count: int, results: Tensors) -> None:
        """Take in a call's results. The line of history of its last step is left to the caller."""
        columns = {name: np.atleast_1d(values).tolist() for name, values in results.items()}
        for index in range(count):
            self.progress.record({name: float(values[index]) for name, values in columns.items()})
            step = self.progress.step
            if index < count - 1 and step % self._job.config.log_every == 0:
                self._write_line(math.ceil(step / self._job.plan.steps_per_epoch), {})

    def _save(self) -> None:
        self._read_results()
        if self._checkpoints:
            variables = ((name, value.numpy()) for name, value in self._trainer.state.items())
            groups = {"state": variables, "best": self._best.items()}
            self._checkpoints.save(self.progress.step, self._state(), groups)
            self.meter.lap("saving")

    def _save_if_there_is_room(self) -> None:
        try:
            self._save()
        except OSError as error:
            if not is_disk_full(error):
                raise
            warn(
                f"the checkpoint of step {self.progress.step:,} was not saved: {error.strerror}. "
                "Training continues, and any earlier one is kept. Free some space."
            )

    def _state(self) -> dict[str, Any]:
        return {
            "progress": asdict(self.progress) | {"is_stopped": self._is_stopped},
            "timeline": self.meter.timeline,
            "scoring": self._scorer.state,
        }

    def _write_line(self, epoch: int, more: dict[str, Any]) -> None:
        self._log(self.progress.line(epoch) | {"seconds": round(process_age(), 2)} | more)

    def _status(self, epoch: int, loss: float) -> str:
        status = f"epoch {epoch}/{self._epochs}  loss {loss:.4f}"
        steady = self.meter.steady
        if not steady.steps or not steady.seconds:
            return status
        left = duration((self._job.steps - self.progress.step) * self.meter.seconds_per_step)
        return f"{status}  {steady.real_tokens / steady.seconds:,.0f} tokens/s  {left} left"

    def _scored(self, can_pause: bool) -> EvalResults:
        if not self._job.eval:
            return EvalResults(None, None)
        first_to_notice = Lock()  # among the devices' threads
        with counter("Scoring", self._scorer.own_rows) as advance:

            def on_advance(texts: int) -> None:
                advance(texts)
                if self._signals.received and can_pause:
                    if first_to_notice.acquire(blocking=False):
                        self._save()
                    if self._workers.count == 1:  # else they all stop after the next step
                        raise self._signals.as_exception()

            scores, outputs = self._scorer.scores(on_advance)
        self.meter.lap("scoring")
        return EvalResults(scores, outputs)
