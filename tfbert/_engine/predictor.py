"""Logits for tokenized texts, in a few shapes that are compiled only when that will pay."""

from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import tensorflow as tf

from tfbert._checkpoints.family import Arrays, to_ours
from tfbert._checkpoints.head import Start
from tfbert._console import stage
from tfbert._data.batch import FILLER, Batch, Layout, Step, assemble, size
from tfbert._data.rows import prediction_steps, trimmed
from tfbert._data.tokens import Tokens
from tfbert._engine.runtime import Runtime
from tfbert._errors import TfbertError
from tfbert._models.classifier import Classifier
from tfbert._models.encoder import Types
from tfbert._models.losses import summed_loss
from tfbert._tasks import Task

_BATCHES_THAT_REPAY_COMPILING = 24
_FULL = 0.85


def load_classifier(start: Start, tensors: Arrays, precision: str) -> Classifier:
    """A classifier whose kernels are cast once, here."""
    types = Types(precision, kernel=precision)
    model = Classifier(start.checkpoint.settings, len(start.task.labels), types)
    model.load(to_ours(start.rows, tensors))
    return model


class Predictor:
    def __init__(self, model: Classifier, runtime: Runtime) -> None:
        self._model, self._runtime = model, runtime
        self._program = runtime.function(self._forward)
        self._batches: Counter[Layout] = Counter()
        self.compiled: set[Layout] = set()
        self.patience = _BATCHES_THAT_REPAY_COMPILING

    def logits(
        self, tokens: Tokens, advance: Callable[[int], None] = lambda count: None
    ) -> np.ndarray:
        """`advance` hears how many more texts are done."""
        steps = list(prediction_steps(tokens.lengths))
        tight = [trimmed(step, tokens.lengths) for step in steps]
        # The part-empty step of a small call is quicker as it is, and never worth a compilation.
        full = [size(t.layout) > _FULL * size(s.layout) for s, t in zip(steps, tight, strict=True)]
        self._batches.update(s.layout for s, is_full in zip(steps, full, strict=True) if is_full)
        logits = np.empty((len(tokens), self._model.logits.bias.shape[0]), np.float32)

        def collect(step: Step, result: tf.Tensor) -> None:
            real = step.examples != FILLER
            logits[step.examples[real]] = result.numpy()[real]
            advance(int(real.sum()))

        running = None
        for step, small, is_full in zip(steps, tight, full, strict=True):
            repays = is_full and self._batches[step.layout] >= self.patience
            compiled = self._runtime.xla == "on" or (self._runtime.compiles and repays)
            step = step if compiled else small
            started = step, self._run(assemble(tokens, step), step.layout, compiled)
            if running:  # read one step late, so that a GPU never waits for the host
                collect(*running)
            running = started
        if running:
            collect(*running)
        if not np.isfinite(logits).all():
            raise TfbertError(
                f"the model's outputs are not finite in {self._runtime.precision}. Use --precision "
                "float32; if it was, train again with a lower --learning-rate."
            )
        return logits

    def _run(self, batch: Batch, layout: Layout, compiled: bool) -> tf.Tensor:
        with self._runtime.scope():
            batch = tf.nest.map_structure(tf.constant, batch)
            if not compiled:
                return self._forward(batch)
            words = f"prediction on rows of {layout[0][1]} tokens"
            with nullcontext() if layout in self.compiled else stage("Compiling", words):
                self.compiled.add(layout)
                return self._runtime.call(self._program, batch)

    def _forward(self, batch: Batch) -> tf.Tensor:
        return self._model(batch).logits


def score(task: Task, logits: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
    real = tf.ones(len(targets), tf.bool)
    total, count = summed_loss(task.problem_type, tf.constant(logits), tf.constant(targets), real)
    return {"rows": len(targets), "loss": float(total / count), **task.scores(logits, targets)}
