"""The loop around the step: progress, history, evaluation and stopping."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from time import perf_counter
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfbert._checkpoints.family import Arrays
from tfbert._console import counter, duration, progress, say, stage, warn
from tfbert._data.batch import FILLER, Batch, size
from tfbert._engine.meter import Meter
from tfbert._engine.optimizer import Tensors
from tfbert._engine.predictor import Predictor, score
from tfbert._engine.trainer import Trainer, layout_of
from tfbert._errors import TfbertError
from tfbert._hardware import process_age
from tfbert._models.padded import padded_model
from tfbert._tasks.base import describe_scores, is_better

_MOST_SKIPS_IN_A_ROW = 25  # float16 may need 16 to find its scale
_SECONDS_BETWEEN_UPDATES = 2.0


@dataclass(frozen=True)
class Outcome:
    tensors: Arrays
    steps: int
    kept_epoch: int
    scores: dict[str, Any] | None
    skipped_steps: int


class Loop:
    def __init__(
        self,
        trainer: Trainer,
        log: Callable[[dict[str, Any]], None],
        callbacks: Sequence[keras.callbacks.Callback] = (),
    ) -> None:
        self._trainer, self._job, self._log = trainer, trainer.job, log
        self._predictor = Predictor(trainer.model, trainer.runtime)
        self._epochs = -(-self._job.steps // self._job.plan.steps_per_epoch)
        self._model = padded_model(trainer.model) if callbacks else None
        self._callbacks = keras.callbacks.CallbackList(
            list(callbacks),
            model=self._model,
            epochs=self._epochs,
            steps=self._job.plan.steps_per_epoch,
            verbose=0,
        )
        self.meter = Meter()
        self._step = self._skipped = self._streak = 0
        self._unread: list[Tensors] = []
        self._losses: list[float] = []  # since the last line of history
        self._latest: dict[str, float] = {}

    def run(self) -> Outcome:
        config, metric = self._job.config, str(self._job.config.metric)
        best: tuple[int, dict[str, Any]] | None = None
        kept = None
        self._callbacks.on_train_begin()
        for epoch in range(1, self._epochs + 1):
            self._callbacks.on_epoch_begin(epoch - 1)
            self._train_epoch(epoch)
            if scores := self._scores():
                say(f"Epoch {epoch}", describe_scores(scores))
            self._write_line(epoch, scores)
            logs = {f"val_{k}": v for k, v in (scores or {}).items() if isinstance(v, float)}
            self._callbacks.on_epoch_end(epoch - 1, {"loss": self._latest["loss"], **logs})
            if scores and (best is None or is_better(metric, scores[metric], best[1][metric])):
                best = epoch, scores
                kept = self._trainer.tensors() if config.keep_best else None
            if best and config.early_stopping and epoch - best[0] >= config.early_stopping:
                say("Stopping", f"{metric} has not improved since epoch {best[0]}")
                break
            if self._is_stopped:
                break
        self._callbacks.on_train_end()
        if self._skipped == self._step:
            raise self._diverged()
        if self._skipped:
            warn(
                f"{self._skipped:,} of {self._step:,} steps had no finite gradient and changed "
                "nothing."
            )
        if best and kept:
            say("Keeping", f"epoch {best[0]}, which had the best {metric}")
            return Outcome(kept, self._step, *best, self._skipped)
        if self._model:  # a callback may have put other weights back
            scores = self._scores()
        return Outcome(self._trainer.tensors(), self._step, epoch, scores, self._skipped)

    @property
    def _is_stopped(self) -> bool:
        return bool(getattr(self._model, "stop_training", False))

    def _train_epoch(self, epoch: int) -> None:
        job, meter, lengths = self._job, self.meter, self._job.train.tokens.lengths
        count = min(job.plan.steps_per_epoch, job.steps - self._step)
        batches = islice(self._trainer.batches(epoch - 1), count)
        with progress("Training", job.steps) as update:
            self._clock = shown = asked = perf_counter()
            for index, (batch, targets) in enumerate(batches):
                waited = perf_counter() - asked
                self._callbacks.on_train_batch_begin(index)
                is_first = layout_of(batch) not in self._trainer.layouts
                if is_first:
                    self._first_step(batch, targets)
                else:
                    self._unread.append(self._trainer.step(batch, targets))
                    meter.waiting += waited
                self._step += 1
                examples = np.asarray(batch.examples)
                real = lengths[examples[examples != FILLER]]
                tally = meter.first if is_first else meter.steady
                tally.count(len(real), int(real.sum()), size(layout_of(batch)))

                is_logged = self._step % job.config.log_every == 0 or index == count - 1
                if is_logged or self._model or perf_counter() - shown > _SECONDS_BETWEEN_UPDATES:
                    self._read_results()
                    self._callbacks.on_train_batch_end(index, dict(self._latest))
                    update(self._step, self._status(epoch))
                    shown = perf_counter()
                if self._is_stopped or index == count - 1:
                    break  # this line of history waits for the epoch's scores
                if is_logged:
                    self._write_line(epoch)
                asked = perf_counter()

    def _first_step(self, batch: Batch, targets: tf.Tensor) -> None:
        if self._unread:
            self._read_results()
        topic = "Compiling" if self._trainer.runtime.compiles else "Tracing"
        shape = f"shape {len(self._trainer.layouts) + 1} of {len(self._job.plan.layouts)}"
        with stage(topic, f"the training step ({shape})"):
            self._unread.append(self._trainer.step(batch, targets))
            self._unread[-1]["loss"].numpy()
        self.meter.first.seconds += self._lap()
        self.meter.seconds_to_first_step = self.meter.seconds_to_first_step or process_age()

    def _lap(self) -> float:
        before, self._clock = self._clock, perf_counter()
        return self._clock - before

    def _read_results(self) -> None:
        """The one place where the host waits for the device."""
        for results in self._unread:
            self._latest = {name: float(value) for name, value in results.items()}
            skipped = int(self._latest.pop("skipped"))
            self._skipped, self._streak = self._skipped + skipped, (self._streak + 1) * skipped
            self._losses.append(self._latest["loss"])
            if self._streak >= _MOST_SKIPS_IN_A_ROW:
                raise self._diverged()
        self._unread.clear()
        self.meter.steady.seconds += self._lap()

    def _diverged(self) -> TfbertError:
        return TfbertError(
            f"the gradient was not finite for {self._streak} steps in a row. Lower "
            "--learning-rate, scale very large labels down, or use --precision float32."
        )

    def _write_line(self, epoch: int, scores: dict[str, Any] | None = None) -> None:
        line = {"step": self._step, "epoch": epoch, **self._latest}
        line |= {"loss": float(np.mean(self._losses)), "skipped_steps": self._skipped}
        self._log(
            line | {"seconds": round(process_age(), 2)} | ({"eval": scores} if scores else {})
        )
        self._losses.clear()

    def _status(self, epoch: int) -> str:
        status, steady = (
            f"epoch {epoch}/{self._epochs}  loss {np.mean(self._losses):.4f}",
            self.meter.steady,
        )
        if not steady.steps:
            return status
        left = duration((self._job.steps - self._step) * self.meter.seconds_per_step)
        return f"{status}  {steady.real_tokens / steady.seconds:,.0f} tokens/s  {left} left"

    def _scores(self) -> dict[str, Any] | None:
        if not (part := self._job.eval):
            return None
        with counter("Scoring", len(part)) as advance:
            logits = self._predictor.logits(part.tokens, advance)
        return score(self._job.start.task, logits, part.targets)
