"""tfbert's side: the very classes that `train` and `predict` use."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count, islice
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors.numpy import save_file

from tfbert._base.hardware import peak_memory, process_age
from tfbert._config.run_config import RunConfig
from tfbert._data.batching.batch import Batch, layout_of, tally
from tfbert._data.batching.tokens import ranges
from tfbert._data.readers.table import LISTS, TEXT
from tfbert._engine import tf
from tfbert._engine.runtime import choose_runtime
from tfbert._engine.trainer import Trainer
from tfbert._inference.loaded_model import Inference
from tfbert._specs.job import Job, prepare
from tfbert._training.loop import Loop
from tfbert.parity._arena import varied
from tfbert.parity._products import SHAPE, best_rate
from tfbert.parity._results import as_lists
from tfbert.parity._spec import Spec


class Contender:
    def __init__(self, name: str, spec: Spec, progress: Callable[[int], None]) -> None:
        self._spec, self._progress = spec, progress
        self._config = config = RunConfig(**spec.config)
        self._runtime = choose_runtime(
            config.device, config.precision, config.xla, spec.head != "target"
        )

    @cached_property
    def _job(self) -> Job:
        return prepare(self._config)

    def _trainer_for(self, rows: list[int] | None, settings: dict[str, Any]) -> Trainer:
        job = varied(self._job, rows, settings)
        runtime = choose_runtime(job.config.device, job.config.precision, job.config.xla)
        return Trainer(job, runtime, job.spec.tensors(job.config.seed))

    def runtime(self) -> dict[str, Any]:
        return vars(self._runtime)

    def product_rate(self) -> float:
        with self._runtime.scope():
            operands = [tf.ones(shape, self._runtime.precision) for shape in (SHAPE[:2], SHAPE[1:])]
            product = self._runtime.function(tf.matmul)
            return best_rate(lambda: self._runtime.call(product, *operands)[0, 0].numpy())

    def trace(
        self, path: str, rows: list[int], checked: list[int], settings: dict[str, Any]
    ) -> None:
        """Write what the numerics stage compares."""
        trainer = self._trainer_for(rows, settings)
        found = self._token_ids(checked)
        first = trainer.tensors()
        batch, targets = next(trainer.batches(0))
        backward = trainer.runtime.function(trainer.backward)
        loss, outputs, gradients = trainer.runtime.call(backward, batch, targets)
        found |= _compared(trainer, batch, targets, outputs) | {"loss": loss.numpy()[None]}
        arrays = {name: (g / trainer.loss_scale).numpy() for name, g in gradients.items()}
        found |= {f"gradients/{k}": v for k, v in trainer.tensors(arrays, unused=0).items()}
        losses = []
        for step in islice(_stream(trainer), trainer.job.steps):
            losses.append(trainer.step(step)["loss"].numpy())
            self._progress(len(losses))
        found |= {f"updates/{k}": v - first[k] for k, v in trainer.tensors().items()}
        save_file(found | {"losses": np.array(losses)}, path)

    def _token_ids(self, rows: list[int]) -> dict[str, np.ndarray]:
        tokens, settings = self._job.train.tokens, self._job.spec.checkpoint.settings
        segments = [np.arange(tokens.lengths[row]) >= tokens.first_lengths[row] for row in rows]
        ids = [side.of(row) for side in (tokens, self._job.train.labels) if side for row in rows]
        segments += [np.zeros(len(row), bool) for row in ids[len(rows) :]]
        return {
            "ids": np.concatenate(ids),
            "segments": np.concatenate(segments).astype(np.int32) * settings.reads_segments,
            "lengths": np.array(list(map(len, ids))),
        }

    def fine_tune(self, seed: int) -> dict[str, Any]:
        history = []

        def log(line: dict[str, Any]) -> None:
            history.append([line["step"], line["loss"]])
            self._progress(line["step"])

        outcome = Loop(self._trainer_for(None, {"seed": seed}), log).run()
        return {"scores": outcome.scores, "losses": history}

    def start_training(
        self,
        rows: list[int] | None,
        settings: dict[str, Any],
        eager: bool = False,
        prefetch: bool = True,
    ) -> dict[str, Any]:
        """Run each shape twice: once to compile it, and once to see how long a step takes."""
        tf.config.run_functions_eagerly(eager)
        self._trainer, self._prefetch = self._trainer_for(rows, settings), prefetch
        ready, times = process_age(), np.zeros(2)
        shapes = {}
        for step in _assembled(self._trainer.job, 0):
            shapes[layout_of(step[0])] = step
            if len(shapes) == len(self._trainer.job.plan.layouts):
                break
        compiles = self._trainer.runtime.compiles
        for step in shapes.values():
            for i in range(1 + compiles):
                start = perf_counter()
                self._trainer.step(step)["loss"].numpy()
                times[i] += perf_counter() - start
        self.rewind()
        return {
            "startup_seconds": ready,
            "compile_seconds": max(0.0, times[0] - times[1]) if compiles else 0.0,
            "step_seconds": times[int(compiles)] / len(shapes),
            "peak_memory_bytes": peak_memory(),
        }

    def rewind(self) -> None:
        job = self._trainer.job
        unfetched = (step for epoch in count() for step in _assembled(job, epoch))
        self._steps = _stream(self._trainer) if self._prefetch else unfetched
        self._next, self._taken = next(self._steps), 0

    def train(self, steps: int) -> dict[str, Any]:
        start, counts = perf_counter(), np.zeros(3, int)
        for _ in range(steps):
            batch, targets = self._next
            results = self._trainer.step((batch, targets))
            counts += tally(batch)
            self._taken += 1
            if self._taken % self._trainer.job.plan.steps_per_epoch:
                self._next = next(self._steps)
                continue
            # A real epoch makes its dataset once in hundreds of steps; a sample's, once in a few.
            results["loss"].numpy()
            paused = perf_counter()
            self._next = next(self._steps)
            start += perf_counter() - paused
        results["loss"].numpy()
        _, real, computed = counts.tolist()
        return {"seconds": perf_counter() - start, "tokens": real, "computed_tokens": computed}

    def start_predicting(self, model: str) -> None:
        config = self._config
        self._inference = Inference(model, {}, config.device, config.precision, config.xla)
        # A short race stands for a large file, on which every full shape is compiled.
        self._inference.predictor.patience = 1

    def predict(self, rows: list[int], with_logits: bool = False) -> dict[str, Any]:
        columns = self._spec.texts("train", rows)
        shapes, start = len(self._inference.predictor.compiled), perf_counter()
        kind = LISTS if self._spec.head == "token" else TEXT
        texts = tuple(pa.chunked_array([column], kind) for column in columns)
        logits = np.concatenate(list(self._inference.logits(texts)))
        self._inference.spec.task.records(logits, texts)
        return {
            "seconds": perf_counter() - start,
            "compiled": len(self._inference.predictor.compiled) > shapes,
            "logits": as_lists(logits) if with_logits else None,
        }


def _compared(trainer: Trainer, batch: Batch, targets: Any, outputs: Any) -> dict[str, np.ndarray]:
    """The first step's hidden states and logits on real tokens, in the order of its examples."""
    examples, states = np.asarray(batch.examples), [state.numpy() for state in outputs.states]
    numbers = np.asarray(batch.windows) if batch.has_windows else 0 * examples
    order = {example: i for i, example in enumerate(trainer.plan.epoch(0).examples[0])}
    slots = sorted(np.flatnonzero(examples >= 0), key=lambda s: (order[examples[s]], numbers[s]))
    sequence_ids = np.concatenate([np.ravel(group) for group in batch.sequence_ids])
    real = ranges(
        np.asarray(batch.starts)[slots], np.bincount(sequence_ids[sequence_ids >= 0])[slots]
    )
    rows, counted = [real] * len(states), real
    if trainer.model.kind == "text":
        counted = np.array([slot for slot in slots if not numbers[slot]])
        rows[-1] = np.array(slots) if trainer.model.cls_only else real
    if batch.target:
        counted = np.argsort(batch.target.slots, kind="stable")
        counted = counted[np.asarray(targets)[counted] >= 0]
        first = trainer.model.settings.num_layers + 1
        rows[first:] = [counted] * (len(states) - first)
    found = {f"states/{i}": state[rows[i]] for i, state in enumerate(states)}
    return found | {"logits": outputs.logits.numpy()[counted]}


def _stream(trainer: Trainer) -> Iterator[tuple[Batch, Any]]:
    return (step for epoch in count() for step in trainer.batches(epoch))


def _assembled(job: Job, number: int) -> Iterator[tuple[Batch, Any]]:
    """An epoch's batches without tf.data."""
    epoch = job.plan.epoch(number)
    for step in map(epoch.step, range(len(epoch.examples))):
        yield tf.nest.map_structure(tf.constant, job.train.batch(step))
