"""The training step: forward, backward, clipping and AdamW in one program."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfbert._checkpoints.family import Arrays, to_ours, to_theirs
from tfbert._data.batch import FILLER, Batch, Layout
from tfbert._engine.cpu_arithmetic import arithmetic_for
from tfbert._engine.optimizer import AdamW, LossScale, Tensors
from tfbert._engine.pipeline import epoch_dataset, read_ahead
from tfbert._engine.runtime import Runtime
from tfbert._job import Job
from tfbert._models.arithmetic import using
from tfbert._models.classifier import Classifier, Outputs
from tfbert._models.dropout import token_keys
from tfbert._models.encoder import Types
from tfbert._models.losses import summed_loss

_TOKENS = "embeddings.tokens.table"


class Trainer:
    """Holds only the embedding rows of the tokens in the job's data.

    The other rows never get a gradient, so all that AdamW does to them is decay, and `tensors`
    applies that at the end. The result is the same, and each step touches far fewer weights.
    """

    def __init__(self, job: Job, runtime: Runtime, tensors: Arrays) -> None:
        self.job, self.runtime = job, runtime
        settings, outputs = job.start.checkpoint.settings, len(job.start.task.labels)
        self._vocabulary = _used_ids(job)
        arrays = to_ours(job.start.rows, tensors)
        self._whole_table = arrays[_TOKENS]
        arrays[_TOKENS] = self._whole_table[self._vocabulary]
        with runtime.scope():
            self.model = Classifier(settings, outputs, Types(runtime.precision), self._vocabulary)
            self.model.load(arrays)
            self._weights = {name: weight.value for name, weight in self.model.named.items()}
            self._optimizer = AdamW(self._weights, job.config, job.steps)
            self._scale = LossScale() if runtime.precision == "float16" else None
            # Variables and not constants, so that one compiled program serves every seed.
            self._seed = tf.Variable(job.config.seed, dtype=tf.int64)
            self._step = tf.Variable(0, dtype=tf.int64)
        self._program = runtime.function(self._train)
        self.layouts: set[Layout] = set()  # those that have run, and so been compiled

    def batches(self, epoch: int) -> Iterator[tuple[Batch, tf.Tensor]]:
        train = self.job.train
        return read_ahead(epoch_dataset(self.job.plan, epoch, train.tokens, train.targets))

    def step(self, batch: Batch, targets: tf.Tensor) -> Tensors:
        """Start a step. Reading one of its results waits for the device."""
        self.layouts.add(layout_of(batch))
        return self.runtime.call(self._program, batch, targets)

    def backward(self, batch: Batch, targets: tf.Tensor) -> tuple[tf.Tensor, Outputs, Tensors]:
        """The loss, the model's outputs, and the gradients times the loss scale."""
        with using(arithmetic_for(self.runtime)), tf.GradientTape() as tape:
            outputs = self.model(batch, token_keys(batch, self._seed, self._step))
            problem, real = self.job.start.task.problem_type, batch.examples != FILLER
            total, count = summed_loss(
                problem, outputs.logits, targets, real, self.job.class_weights
            )
            loss = total / count
            scaled = loss * self.loss_scale
        gradients = tape.gradient(scaled, self._weights)
        return (
            loss,
            outputs,
            {name: _dense(g, self._weights[name]) for name, g in gradients.items()},
        )

    @property
    def loss_scale(self) -> tf.Tensor | float:
        return self._scale.value.read_value() if self._scale else 1.0

    def tensors(self, arrays: Arrays | None = None, unused: float | None = None) -> Arrays:
        """The weights, or other `arrays` of their shapes, under transformers' names.

        The embedding rows that the model does not hold are their first values times `unused`.
        """
        arrays = arrays or self.model.arrays()
        table = self._whole_table * np.float32(
            self._optimizer.decayed if unused is None else unused
        )
        table[self._vocabulary] = arrays[_TOKENS]
        arrays[_TOKENS] = table
        return to_theirs(self.job.start.rows, arrays)

    def _train(self, batch: Batch, targets: tf.Tensor) -> Tensors:
        loss, _, gradients = self.backward(batch, targets)
        results = self._optimizer.apply(gradients, 1 / self.loss_scale)
        if self._scale:
            results["loss_scale"] = self.loss_scale
            self._scale.update(results["skipped"])
        self._step.assign_add(1)
        return {"loss": loss, **results}


def layout_of(batch: Batch) -> Layout:
    return tuple((group.shape[0], group.shape[1]) for group in batch.owners)


def _dense(gradient: tf.Tensor | tf.IndexedSlices, weight: tf.Variable) -> tf.Tensor:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.math.unsorted_segment_sum(gradient.values, gradient.indices, weight.shape[0])
    return gradient


def _used_ids(job: Job) -> np.ndarray:
    used = np.zeros(job.start.checkpoint.settings.vocab_size, bool)
    used[0] = True  # padding
    for part in filter(None, (job.train, job.eval)):
        for start in range(0, len(part.tokens.ids), 1 << 22):
            used[part.tokens.ids[start : start + (1 << 22)]] = True
    return np.flatnonzero(used)
