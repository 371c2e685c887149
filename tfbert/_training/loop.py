"""The loop around the step: progress, history, evaluation, stopping and going on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from threading import Lock
from time import perf_counter
from typing import Any

import keras
import numpy as np

from tfbert._base.console import counter, duration, progress, say, stage, warn
from tfbert._base.errors import WorkerLost
from tfbert._base.hardware import process_age
from tfbert._base.signals import STOP_SIGNALS, Signals
from tfbert._base.workers import ALONE, Workers
from tfbert._data.batching.batch import FILLER, layout_of, tally
from tfbert._engine.optimizer import Tensors
from tfbert._engine.scorer import Scorer
from tfbert._engine.trainer import MicroBatch, Trainer
from tfbert._families.family import Arrays
from tfbert._models.padded import padded_model
from tfbert._tasks.base import describe_scores, is_better
from tfbert._training.checkpoints import Checkpoints, Relayed
from tfbert._training.meter import Meter, Tally
from tfbert._training.progress import Progress

_SECONDS_BETWEEN_UPDATES = 2.0


@dataclass(frozen=True)
class Outcome:
    steps: int
    kept_epoch: int
    scores: dict[str, Any] | None
    logits: np.ndarray | None  # of the eval set
    skipped_steps: int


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
        self._trainer, self._job, self._log = trainer, trainer.job, log
        self._checkpoints, self._signals = checkpoints, signals or Signals()
        self._workers, self._scorer = workers, Scorer(trainer, workers)
        self._epochs = -(-self._job.steps // self._job.plan.steps_per_epoch)
        self._model = padded_model(trainer.model) if callbacks else None
        self._callbacks = keras.callbacks.CallbackList(
            list(callbacks),
            model=self._model,
            epochs=self._epochs,
            steps=self._job.plan.steps_per_epoch,
            verbose=0,
        )
        self.meter, self.progress = Meter(), Progress()
        self._unread: list[Tensors] = []
        self._best: Arrays = {}  # with keep_best

    def restore(self, saved: Relayed) -> None:
        self.progress = Progress(**saved.state["progress"])
        self.meter.timeline.restore(saved.state["timeline"])
        self._scorer.restore(saved.state["scoring"])
        self._trainer.restore(saved.arrays("state"))
        self._best = dict(saved.arrays("best"))

    def run(self) -> Outcome:
        """Leaves the weights that are to be kept in the trainer."""
        config, now, metric = self._job.config, self.progress, str(self._job.config.metric)
        if now.kept_epoch:
            logits = self._scored(can_pause=False)[1]
            return Outcome(now.step, now.kept_epoch, now.kept_scores, logits, now.skipped)
        self._callbacks.on_train_begin()
        for epoch in range(now.scored_epochs + 1, self._epochs + 1):
            self._callbacks.on_epoch_begin(epoch - 1)
            with self._saving_if_cut_off():
                self._train_epoch(epoch)
                scores, logits = self._scored(can_pause=True)
            if scores:
                say(f"Epoch {epoch}", describe_scores(scores))
            self._write_line(epoch, {"eval": scores} if scores else {})
            logs = {f"val_{k}": v for k, v in (scores or {}).items() if isinstance(v, float)}
            if self._model:
                self._callbacks.on_epoch_end(epoch - 1, {"loss": self._epoch_loss(epoch), **logs})
            now.epoch_losses.clear()
            now.scored_epochs, best = epoch, now.best_scores
            if scores and (best is None or is_better(metric, scores[metric], best[metric])):
                now.best_epoch, now.best_scores = epoch, scores
                self._best.clear()
                if config.keep_best:
                    self._best = self._trainer.learned()
            if now.best_epoch and epoch - now.best_epoch == config.early_stopping:
                say("Stopping", f"{metric} has not improved since epoch {now.best_epoch}")
                break
            if self._workers.sum([self._is_stopped])[0]:
                break
        self._callbacks.on_train_end()
        if now.skipped == now.step:
            raise now.diverged()
        if now.skipped:
            warn(f"{now.skipped:,} of {now.step:,} steps were not finite, and changed nothing.")
        if self._best and now.best_epoch:
            say("Keeping", f"epoch {now.best_epoch}, which had the best {metric}")
            self._trainer.restore(self._best.items())
            logits = logits if epoch == now.best_epoch else self._scored(can_pause=False)[1]
            epoch, scores = now.best_epoch, now.best_scores
        elif self._workers.sum([bool(self._model)])[0]:  # a callback may have put weights back
            if self._trainer.memory.replicas > 1:
                self._trainer.restore(
                    self._workers.arrays_from_chief(self._trainer.learned().items())
                )
            scores, logits = self._scored(can_pause=False)
        now.kept_epoch, now.kept_scores = epoch, scores
        return Outcome(now.step, epoch, scores, logits, now.skipped)

    def save_finished(self) -> None:
        """Save a checkpoint from which the results can be written. It needs no optimizer state."""
        if self._checkpoints:
            groups = {"state": self._trainer.learned().items()}
            self._checkpoints.save(self.progress.step, self._state(), groups)

    def _epoch_loss(self, epoch: int) -> float:
        plan = self._job.plan
        steps_done = self.progress.step - (epoch - 1) * plan.steps_per_epoch
        examples = plan.epoch(epoch - 1).examples[:steps_done]
        return self.progress.epoch_loss(np.count_nonzero(examples != FILLER, axis=1))

    @contextmanager
    def _saving_if_cut_off(self) -> Iterator[None]:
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
        job, meter = self._job, self.meter
        before = (epoch - 1) * job.plan.steps_per_epoch
        count = min(job.plan.steps_per_epoch, job.steps - before)
        indices = range(count if self._is_stopped else self.progress.step - before, count)
        has_others = self._workers.count > 1
        with progress("Training", job.steps) as update:
            meter.lap("starting")
            shown = asked = perf_counter()
            for index, parts in zip(indices, self._trainer.steps(epoch - 1, indices), strict=True):
                waited, step = perf_counter() - asked, before + index + 1
                self._callbacks.on_train_batch_begin(index)
                counted = self._start_step(parts, waited)
                is_last, is_logged = index == count - 1, step % job.config.log_every == 0
                is_due = self._checkpoints and self._checkpoints.is_due(step)
                is_stale = perf_counter() - shown > _SECONDS_BETWEEN_UPDATES
                if is_last or is_logged or is_due or is_stale or self._model or has_others:
                    self._read_results()
                    self._callbacks.on_train_batch_end(index, dict(self.progress.latest))
                loss = self.progress.loss
                # An epoch's last line of history waits for its scores.
                if is_logged and not (is_last or self._is_stopped):
                    self._write_line(epoch, {})
                number = self._confer(parts, counted)
                if not self._unread:  # the step's time and its tokens are both counted
                    update(step, self._status(epoch, loss))
                    shown = perf_counter()
                if is_due or number:
                    self._save()
                if number:
                    raise Signals(number).as_exception()
                if self._is_stopped:
                    break
                asked = perf_counter()

    def _confer(self, parts: tuple[MicroBatch, ...], counted: Tally) -> int | None:
        """All workers stop at one step. Returns the signal that any of them has had."""
        numbers = STOP_SIGNALS
        own = np.sum([tally(batch) for batch, _ in parts], axis=0).tolist()
        own += [self._is_stopped, *(self._signals.received == number for number in numbers)]
        examples, real, computed, stops, *signals = self._workers.sum(own)
        counted.count(examples, real, computed)
        self.progress.is_stopped = bool(stops)
        return next((number for number, had in zip(numbers, signals, strict=True) if had), None)

    def _start_step(self, parts: tuple[MicroBatch, ...], waited: float) -> Tally:
        """Returns the tally that the step belongs in."""
        trainer, meter, layout = self._trainer, self.meter, layout_of(parts[0][0])
        if is_first := layout not in trainer.layouts:
            self._read_results()
            topic = "Compiling" if trainer.runtime.compiles else "Tracing"
            shape = f"shape {len(trainer.layouts) + 1} of {len(trainer.plan.layouts)}"
            with stage(topic, f"the training step ({shape})"):
                self._unread.append(trainer.step(*parts))
                self._unread[-1]["loss"].numpy()
            meter.first.seconds += meter.lap("compiling")
            meter.seconds_to_first_step = meter.seconds_to_first_step or process_age()
        else:
            self._unread.append(trainer.step(*parts))
            meter.wait(waited)
        return meter.first if is_first else meter.steady

    def _read_results(self) -> None:
        """The one place where the host waits for the device."""
        if self._unread:
            for results in self._unread:
                self.progress.record({name: float(value) for name, value in results.items()})
            self._unread.clear()
            self.meter.steady.seconds += self.meter.lap("computing")

    def _save(self) -> None:
        self._read_results()
        if self._checkpoints:
            variables = ((name, value.numpy()) for name, value in self._trainer.state.items())
            groups = {"state": variables, "best": self._best.items()}
            self._checkpoints.save(self.progress.step, self._state(), groups)
            self.meter.lap("saving")

    def _state(self) -> dict[str, Any]:
        return {
            "progress": asdict(self.progress) | {"is_stopped": self._is_stopped},
            "timeline": self.meter.timeline.marks,
            "scoring": self._scorer.state,
        }

    def _write_line(self, epoch: int, more: dict[str, Any]) -> None:
        self._log(self.progress.line(epoch) | {"seconds": round(process_age(), 2)} | more)

    def _status(self, epoch: int, loss: float) -> str:
        status = f"epoch {epoch}/{self._epochs}  loss {loss:.4f}"
        if not (steady := self.meter.steady).steps or not steady.seconds:
            return status
        left = duration((self._job.steps - self.progress.step) * self.meter.seconds_per_step)
        return f"{status}  {steady.real_tokens / steady.seconds:,.0f} tokens/s  {left} left"

    def _scored(self, can_pause: bool) -> tuple[dict[str, Any] | None, np.ndarray | None]:
        if not self._job.eval:
            return None, None
        first_to_hear = Lock()  # among the devices' threads
        with counter("Scoring", self._scorer.own_rows) as advance:

            def heard(texts: int) -> None:
                advance(texts)
                if self._signals.received and can_pause:
                    if first_to_hear.acquire(blocking=False):
                        self._save()
                    if self._workers.count == 1:  # else they all stop after the next step
                        raise self._signals.as_exception()

            found = self._scorer.scores(heard)
        self.meter.lap("scoring")
        return found
