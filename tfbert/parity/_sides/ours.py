"""tfbert's side, which uses the same classes as `train` and `predict`."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, count
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors.numpy import save_file

from tfbert._base.hardware import peak_memory, process_age
from tfbert._config.run_config import RunConfig
from tfbert._contracts.job import Job
from tfbert._data.batching.batch import layout_of, tally
from tfbert._data.readers.table import LISTS, TEXT
from tfbert._engine import tf
from tfbert._engine.kernels.choice import with_kernels
from tfbert._engine.runtime import choose_runtime
from tfbert._engine.training.trainer import Trainer
from tfbert._inference.loaded_model import LoadedModel
from tfbert._kernels.calls import Operand, Packed, pack
from tfbert._kernels.library import on_arrays
from tfbert._models.kernels import current_kernels, float_type
from tfbert._training.loop import Loop
from tfbert._training.prepare import prepare
from tfbert.parity import _matmul
from tfbert.parity._messages import Machine, TraceRequest
from tfbert.parity._process import OnProgress
from tfbert.parity._results import FineTune, LossCurve, Turn, TurnWithOutputs, WarmUp
from tfbert.parity._sides.our_trace import (
    StepInputs,
    endless_steps,
    trace_token_ids,
    trace_training,
)
from tfbert.parity._spec import Overrides, Spec
from tfbert.parity._workspace import job_variant


class TfbertSide:
    def __init__(self, name: str, spec: Spec, on_progress: OnProgress) -> None:
        config = RunConfig(**spec.config)
        self._spec = spec
        self._config = config
        self._on_progress = on_progress
        self._runtime = choose_runtime(
            config.device, config.precision, config.xla, spec.takes_float16
        )

    def machine(self) -> Machine:
        runtime = self._runtime
        return Machine(
            device=runtime.device,
            hardware=runtime.hardware,
            precision=runtime.precision,
            warnings=runtime.warnings,
            matmul_rate=self.matmul_rate(),
        )

    def matmul_rate(self) -> float:
        runtime = self._runtime
        with runtime.scope():
            left = tf.ones((_matmul.ROWS, _matmul.INNER), float_type(runtime.precision))
            right = tf.ones((_matmul.INNER, _matmul.COLUMNS), left.dtype)
            multiply = runtime.function(tf.matmul)
            if runtime.precision == "int16":
                right = tf.constant(on_arrays(pack(Operand(right.numpy()), bits=16))["packed"])
                multiply = runtime.function(with_kernels(runtime, _times_packed))
            return _matmul.best_rate(lambda: runtime.call(multiply, left, right)[0, 0].numpy())

    def trace(self, path: str, request: TraceRequest) -> None:
        """Write what the numerics stage compares."""
        trainer = self._make_trainer(request.settings, request.rows)
        token_ids = trace_token_ids(self._job, request.tokenized_rows)
        save_file(token_ids | trace_training(trainer, self._on_progress), path)

    def fine_tune(self, seed: int) -> FineTune:
        losses: LossCurve = []

        def log(line: dict[str, Any]) -> None:
            losses.append((line["step"], line["loss"]))
            self._on_progress(line["step"])

        outcome = Loop(self._make_trainer({"seed": seed}), log).run()
        assert outcome.scores is not None
        return FineTune(scores=outcome.scores, losses=losses)

    def start_training(
        self,
        settings: Overrides,
        rows: list[int] | None = None,
        eager: bool = False,
        prefetch: bool = True,
    ) -> WarmUp:
        """Run a step of each shape: once to compile it, if XLA is on, and once to time it."""
        tf.config.run_functions_eagerly(eager)
        self._trainer = self._make_trainer(settings, rows)
        self._prefetch = prefetch
        startup_seconds = process_age()

        steps = _step_of_each_layout(self._trainer.job)
        compiling_seconds = 0.0
        steady_seconds = 0.0
        for step in steps:
            if self._trainer.runtime.compiles:
                compiling_seconds += self._time_step(step)
            steady_seconds += self._time_step(step)
        self.rewind()
        pool = self._trainer.runtime.pool()
        return WarmUp(
            startup_seconds=startup_seconds,
            compile_seconds=max(0.0, compiling_seconds - steady_seconds),
            step_seconds=steady_seconds / len(steps),
            peak_memory_bytes=pool.peak if pool else peak_memory(),
        )

    def rewind(self) -> None:
        """Go back to the first step, so that each benchmark has the same batches."""
        if self._prefetch:
            self._steps = endless_steps(self._trainer)
        else:
            job = self._trainer.job
            self._steps = (step for epoch in count() for step in _steps_without_dataset(job, epoch))
        self._next_step = next(self._steps)
        self._steps_taken = 0

    def train(self, steps: int) -> Turn:
        if self._trainer.steps_in_a_call > 1:
            return self._train_in_stacks(steps)
        steps_per_epoch = self._trainer.job.plan.steps_per_epoch
        real_tokens = 0
        computed_tokens = 0
        untimed_seconds = 0.0
        start = perf_counter()
        for _ in range(steps):
            batch, _ = self._next_step
            loss = self._trainer.step(self._next_step)["loss"]
            _, real, computed = tally(batch)
            real_tokens += real
            computed_tokens += computed
            self._steps_taken += 1
            if self._steps_taken % steps_per_epoch != 0:
                self._next_step = next(self._steps)
                continue
            # A real epoch builds its dataset once in hundreds of steps, but this sample does so
            # once in a few, so that time does not count.
            loss.numpy()
            pause = perf_counter()
            self._next_step = next(self._steps)
            untimed_seconds += perf_counter() - pause
        loss.numpy()  # waits for the device
        seconds = perf_counter() - start - untimed_seconds
        return Turn(seconds=seconds, tokens=real_tokens, computed_tokens=computed_tokens)

    def _train_in_stacks(self, count: int) -> Turn:
        trainer = self._trainer
        taken = range(self._steps_taken, self._steps_taken + count)
        self._steps_taken += count
        steps = [step % trainer.job.plan.steps_per_epoch for step in taken]
        most = trainer.steps_in_a_call
        calls = trainer.calls(0, [steps[first : first + most] for first in range(0, count, most)])
        first_call = next(calls)  # a real epoch builds its dataset once in hundreds of steps
        totals = np.zeros(3, int)
        start = perf_counter()
        for call in chain([first_call], calls):
            trainer.run(call)["loss"].numpy()
            totals += call.tally
        _, real, computed = totals.tolist()
        return Turn(seconds=perf_counter() - start, tokens=real, computed_tokens=computed)

    def start_predicting(self, model: str, precision: str) -> None:
        config = self._config
        settings = {"device": config.device, "precision": precision, "xla": config.xla}
        # A short benchmark stands for a large file, on which every full shape is compiled.
        self._model = LoadedModel(model, settings, compile_threshold=1)

    def predict(self, rows: list[int], with_outputs: bool = False) -> TurnWithOutputs:
        model = self._model
        columns = self._spec.texts_to_predict(rows)
        column_type = LISTS if model.task.columns.reads_words else TEXT
        shapes_before = len(model.predictor.compiled)
        start = perf_counter()
        texts = tuple(pa.chunked_array([column], column_type) for column in columns)
        outputs = np.concatenate(list(model.outputs(texts)))
        model.task.labels.records(outputs, texts)  # a user waits for these too
        return TurnWithOutputs(
            seconds=perf_counter() - start,
            compiled=len(model.predictor.compiled) > shapes_before,
            logits=model.task.labels.comparable(outputs) if with_outputs else None,
        )

    @cached_property
    def _job(self) -> Job:
        return prepare(self._config)

    def _make_trainer(self, settings: Overrides, rows: list[int] | None = None) -> Trainer:
        job = job_variant(self._job, settings, rows)
        runtime = choose_runtime(job.config.device, job.config.precision, job.config.xla)
        return Trainer(job, runtime, job.spec.tensors(job.config.seed))

    def _time_step(self, step: StepInputs) -> float:
        start = perf_counter()
        self._trainer.step(step)["loss"].numpy()
        return perf_counter() - start


def _times_packed(left: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
    right = Packed(words, 16, range(_matmul.COLUMNS))
    return current_kernels().packed_linear(left, right, bias=None, through_gelu=False)


def _step_of_each_layout(job: Job) -> list[StepInputs]:
    steps = {}
    for batch, targets in _steps_without_dataset(job, 0):
        steps[layout_of(batch)] = (batch, targets)
        if len(steps) == len(job.plan.layouts):
            break
    return list(steps.values())


def _steps_without_dataset(job: Job, epoch_number: int) -> Iterator[StepInputs]:
    """Yield an epoch's steps, each assembled when it is asked for and not ahead by tf.data."""
    epoch = job.plan.epoch(epoch_number)
    for index in range(len(epoch.examples)):
        yield tf.nest.map_structure(tf.constant, job.train.batch(epoch.step(index)))
