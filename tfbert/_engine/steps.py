"""Three ways to run a training step: whole, in micro-batches, and on several devices."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import tensorflow as tf

from tfbert._base.imports import process_is_ours
from tfbert._data.batching.batch import Batch
from tfbert._engine.optimizer import Tensors
from tfbert._engine.replica import Replica
from tfbert._engine.runtime import OUT_OF_MEMORY, Runtime, abandon
from tfbert._engine.strategy import summed
from tfbert._engine.trace_cache import CachedTrace

MicroBatch = tuple[Batch, tf.Tensor]  # a step's inputs, or some of them, with their targets


class TrainingStep(Protocol):
    def run(self, micro_batches: Sequence[MicroBatch]) -> Tensors:
        """Start a step. Reading one of its results waits for the device."""


class WholeStep:
    """Forward, backward, clipping and AdamW in one program."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self.program = replica.runtime.function(self._train)
        # In a user's process, code that the cache's key cannot see may have changed the model.
        if process_is_ours() and replica.runtime.compiles:
            self.program = CachedTrace(
                self.program, replica.variables, replica.constants, lambda: replica.when_traced()
            )

    def run(self, micro_batches: Sequence[MicroBatch]) -> Tensors:
        ((batch, targets),) = micro_batches
        runtime = self._replica.runtime
        return _call(runtime, self.program, (batch, targets), self._release)

    def _train(self, batch: Batch, targets: tf.Tensor) -> Tensors:
        loss, _, gradients = self._replica.backward(batch, targets)
        return self._replica.update(loss.total / loss.divisor, gradients, 1.0)

    def _release(self) -> None:
        self._replica.release(was_updating=True)


class SplitStep:
    """One program adds each micro-batch's gradients to their sums, and another applies those."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        shapes = {name: weight.shape for name, weight in replica.weights.items()}
        shapes |= {"total": (), "divisor": ()}  # of the loss
        with replica.runtime.scope():
            # They are zero between steps.
            self.sums = {name: tf.Variable(tf.zeros(shape)) for name, shape in shapes.items()}
        self.accumulate = replica.runtime.function(self._accumulate)
        self.finish = replica.runtime.function(self._finish)

    def run(self, micro_batches: Sequence[MicroBatch]) -> Tensors:
        runtime = self._replica.runtime
        for inputs in micro_batches:
            _call(runtime, self.accumulate, inputs, lambda: self.release(was_updating=False))
        return _call(runtime, self.finish, (), lambda: self.release(was_updating=True))

    def release(self, was_updating: bool) -> None:
        abandon(list(self.sums.values()))
        self._replica.release(was_updating)

    def _accumulate(self, batch: Batch, targets: tf.Tensor) -> None:
        # The step's true divisor is known only at its end. Its size keeps float16 in range.
        loss, _, gradients = self._replica.backward(batch, targets, self._batch_size)
        for name, value in (gradients | loss._asdict()).items():
            self.sums[name].assign_add(value, read_value=False)

    def _finish(self) -> Tensors:
        gradients = {name: variable.read_value() for name, variable in self.sums.items()}
        total = gradients.pop("total")
        divisor = gradients.pop("divisor")
        results = self._replica.update(total / divisor, gradients, self._batch_size / divisor)
        for variable in self.sums.values():
            variable.assign(tf.zeros(variable.shape), read_value=False)
        return results

    @property
    def _batch_size(self) -> int:
        return self._replica.job.plan.batch_size


class ReplicatedStep:
    """A split step on each device, of which only the sums cross between them.

    XLA cannot compile a reduction on a CPU, so that lies between two compiled programs.
    """

    def __init__(self, replicas: Sequence[Replica], strategy: tf.distribute.Strategy) -> None:
        self._runtime = replicas[0].runtime
        self._steps = [SplitStep(replica) for replica in replicas]
        self._strategy = strategy
        self._program = tf.function(self._on_all_devices, autograph=False)

    def run(self, micro_batches: Sequence[MicroBatch]) -> Tensors:
        return _call(self._runtime, self._program, (tuple(micro_batches),), self._release)

    def _on_all_devices(self, micro_batches: tuple[MicroBatch, ...]) -> Tensors:
        each = len(micro_batches) // len(self._steps)

        def accumulate(device: int) -> list[tf.Tensor]:
            step = self._steps[device]
            for batch, targets in micro_batches[device * each : (device + 1) * each]:
                step.accumulate(batch, targets)
            return [variable.read_value() for variable in step.sums.values()]

        def finish(device: int, sums: list[tf.Tensor]) -> Tensors:
            step = self._steps[device]
            for variable, value in zip(step.sums.values(), sums, strict=True):
                variable.assign(value, read_value=False)
            return step.finish()

        return summed(self._strategy, accumulate, finish)

    def _release(self) -> None:
        for step in self._steps:
            step.release(was_updating=True)


def _call(
    runtime: Runtime,
    program: Callable[..., Any],
    inputs: Sequence[Any],
    release: Callable[[], None],
) -> Any:
    """If memory runs out, `release` makes room for the next attempt."""
    try:
        return runtime.call(program, *inputs)
    except OUT_OF_MEMORY:
        release()
        raise
