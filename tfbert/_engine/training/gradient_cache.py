"""A split step whose loss compares all of its examples, in two passes (Gao et al., 2021).

The first pass keeps only each micro-batch's logits. The whole step's loss then gives their
gradients, and the second pass carries those back. Dropout is a hash, so both draw the same masks.
"""

from collections.abc import Sequence

import tensorflow as tf

from tfbert._data.batching.batch import Batch
from tfbert._engine.distributed.strategy import summed
from tfbert._engine.training.replica import CachedGradients, Replica
from tfbert._engine.training.steps import MicroBatch, TrainingStep, call_or_release
from tfbert._models import Tensors

_Slots = list[tf.Tensor]  # the logits, examples, text numbers and targets of some slots


class GradientCachingStep:
    def __init__(
        self,
        step: TrainingStep,
        replicas: Sequence[Replica],
        own: range,
        splits: int,
        strategy: tf.distribute.Strategy | None,
    ) -> None:
        """`own` are this process's micro-batches, among the `splits` of a step."""
        self._step = step
        self._replicas = list(replicas)
        self._own = own
        self._splits = splits
        self._strategy = strategy
        self._forward = [replica.runtime.function(replica.logits) for replica in replicas]
        self._gradients = replicas[0].runtime.function(self._gradients_of_logits)
        self._from_all_workers = tf.function(self._gather, autograph=False)

    def run(self, micro_batches: Sequence[MicroBatch]) -> Tensors:
        each = len(micro_batches) // len(self._replicas)
        found = []
        for number, (batch, targets) in enumerate(micro_batches):
            device = number // each
            replicas = self._replicas[device:] + self._replicas[:device]
            logits = call_or_release(replicas, self._forward[device], (batch,), written=())
            found.append([logits, batch.examples, batch.parts, targets])
        slots = [tf.stack(tensors) for tensors in zip(*found, strict=True)]
        if len(self._own) < self._splits:
            slots = self._from_all_workers(slots)
        batches = [batch for batch, _ in micro_batches]
        cached = call_or_release(self._replicas, self._gradients, (batches[0], slots), written=())
        return self._step.run(list(zip(batches, cached, strict=True)))

    def _gradients_of_logits(self, batch: Batch, slots: _Slots) -> list[CachedGradients]:
        logits, examples, texts, targets = (tf.concat(tf.unstack(each), 0) for each in slots)
        whole = batch._replace(examples=examples, parts=texts)  # all that the loss reads
        with tf.GradientTape() as tape:
            tape.watch(logits)
            loss = self._replicas[0].model.summed_loss(whole, logits, targets)
        gradients = tf.split(tape.gradient(loss.total, logits), self._splits)
        shares = (loss.total / self._splits, loss.divisor / self._splits)
        return [CachedGradients(gradients[number], *shares) for number in self._own]

    def _gather(self, slots: _Slots) -> _Slots:
        """Each worker adds its own to zeros, in float64, which every device can sum."""
        assert self._strategy
        margins = [self._own.start, self._splits - self._own.stop]

        def own(device: int) -> _Slots:
            padded = [
                tf.pad(tf.cast(each, tf.float64), [margins, *[[0, 0]] * (each.shape.rank - 1)])
                for each in slots
            ]
            return padded if device == 0 else list(map(tf.zeros_like, padded))

        sums = summed(self._strategy, own, lambda device, sums: sums)
        return [tf.cast(total, each.dtype) for total, each in zip(sums, slots, strict=True)]
