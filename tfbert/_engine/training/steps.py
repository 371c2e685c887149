"""Ways to run training steps: whole, several in one call, in micro-batches, and on replicas."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import tensorflow as tf

from tfbert._data.batching.batch import Batch
from tfbert._engine.distributed.strategy import summed
from tfbert._engine.runtime import OUT_OF_MEMORY, OutOfMemoryWhileCompiling, release
from tfbert._engine.training.replica import Replica
from tfbert._engine.training.stacks import stack_of_one, step_of
from tfbert._models import Tensors
from tfbert._models.losses import mean_of

MicroBatch = tuple[Batch, tf.Tensor]  # a step's inputs, or some of them, with their targets


class TrainingStep(Protocol):
    def run(self, micro_batches: Sequence[MicroBatch]) -> Tensors:
        """Start a step. Reading one of its results waits for the device."""


class WholeStep:
    """Forward, backward, clipping and AdamW in one program."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self.program = replica.runtime.function(self.train)

    def run(self, micro_batches: Sequence[MicroBatch]) -> Tensors:
        (inputs,) = micro_batches
        return call_or_release([self._replica], self.program, inputs, self._replica.state.values())

    def train(self, batch: Batch, targets: tf.Tensor) -> Tensors:
        loss, _, gradients = self._replica.backward(batch, targets)
        return self._replica.update(mean_of(*loss), gradients, 1.0)


class StackedSteps:
    """Whole steps in a loop of one program, so that its hundreds of variables are passed once.

    Any number of steps runs the same code, so the weights do not depend on how steps are grouped.
    """

    def __init__(self, replica: Replica, size: int) -> None:
        self._replica = replica
        self._size = size
        self._step = WholeStep(replica)
        self.program = replica.runtime.function(self._train)

    def run(self, micro_batches: Sequence[MicroBatch]) -> Tensors:
        (inputs,) = micro_batches
        results = self.run_stack(stack_of_one(inputs, self._size), 1)
        return {name: values[0] for name, values in results.items()}

    def run_stack(self, stack: MicroBatch, count: int) -> Tensors:
        """Train on the first `count` steps. Each result has an entry for each step of `stack`."""
        inputs = (stack, tf.constant(count))
        return call_or_release([self._replica], self.program, inputs, self._replica.state.values())

    def _train(self, stack: MicroBatch, count: tf.Tensor) -> Tensors:
        def one_more(done: tf.Tensor, results: Tensors) -> tuple[tf.Tensor, Tensors]:
            is_this_step = tf.range(self._size) == done
            own = self._step.train(*step_of(stack, done))
            return done + 1, {
                name: tf.where(is_this_step, tf.cast(own[name], tf.float64), values)
                for name, values in results.items()
            }

        empty = dict.fromkeys(self._replica.result_names, tf.zeros(self._size, tf.float64))
        _, results = tf.while_loop(lambda done, _: done < count, one_more, (tf.constant(0), empty))
        return results


class SplitStep:
    """One program adds each micro-batch's gradients to their sums, and another applies those."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._batch_size = replica.job.plan.batch_size
        shapes = {name: weight.shape for name, weight in replica.weights.items()}
        shapes |= {"total": (), "divisor": ()}  # of the loss
        with replica.runtime.scope():
            # They are zero between steps.
            self.sums = {name: tf.Variable(tf.zeros(shape)) for name, shape in shapes.items()}
        self.accumulate = replica.runtime.function(self._accumulate)
        self.finish = replica.runtime.function(self._finish)

    def run(self, micro_batches: Sequence[MicroBatch]) -> Tensors:
        replicas = [self._replica]
        sums = list(self.sums.values())
        for inputs in micro_batches:
            call_or_release(replicas, self.accumulate, inputs, written=sums)
        return call_or_release(
            replicas, self.finish, (), written=[*sums, *self._replica.state.values()]
        )

    def _accumulate(self, batch: Batch, targets: tf.Tensor) -> None:
        # The step's true divisor is known only at its end. Its size keeps float16 in range.
        loss, _, gradients = self._replica.backward(batch, targets, self._batch_size)
        for name, value in (gradients | loss._asdict()).items():
            self.sums[name].assign_add(value, read_value=False)

    def _finish(self) -> Tensors:
        gradients = {name: variable.read_value() for name, variable in self.sums.items()}
        total = gradients.pop("total")
        divisor = gradients.pop("divisor")
        factor = mean_of(self._batch_size, divisor)
        results = self._replica.update(mean_of(total, divisor), gradients, factor)
        for variable in self.sums.values():
            variable.assign(tf.zeros(variable.shape), read_value=False)
        return results


class ReplicatedStep:
    """A split step on each device, of which only the sums cross between them.

    XLA cannot compile a reduction on a CPU, so that lies between two compiled programs.
    """

    def __init__(self, replicas: Sequence[Replica], strategy: tf.distribute.Strategy) -> None:
        self._replicas = replicas
        self._steps = [SplitStep(replica) for replica in replicas]
        self._strategy = strategy
        self._accumulate = tf.function(self._accumulate_on_each, autograph=False)
        self._finish = tf.function(self._sum_and_finish, autograph=False)

    def run(self, micro_batches: Sequence[MicroBatch]) -> Tensors:
        # Two calls, so that a lack of memory shows which variables were being written.
        sums = [variable for step in self._steps for variable in step.sums.values()]
        call_or_release(self._replicas, self._accumulate, (tuple(micro_batches),), written=sums)
        states = [variable for replica in self._replicas for variable in replica.state.values()]
        return call_or_release(self._replicas, self._finish, (), written=sums + states)

    def _accumulate_on_each(self, micro_batches: tuple[MicroBatch, ...]) -> None:
        each = len(micro_batches) // len(self._steps)
        for device, (replica, step) in enumerate(zip(self._replicas, self._steps, strict=True)):
            with replica.runtime.scope():
                for batch, targets in micro_batches[device * each : (device + 1) * each]:
                    step.accumulate(batch, targets)

    def _sum_and_finish(self) -> Tensors:
        def own_sums(device: int) -> list[tf.Tensor]:
            return [variable.read_value() for variable in self._steps[device].sums.values()]

        def finish(device: int, sums: list[tf.Tensor]) -> Tensors:
            step = self._steps[device]
            for variable, value in zip(step.sums.values(), sums, strict=True):
                variable.assign(value, read_value=False)
            return step.finish()

        return summed(self._strategy, own_sums, finish)


def call_or_release(
    replicas: Sequence[Replica],
    program: Callable[..., Any],
    inputs: Sequence[Any],
    written: Iterable[tf.Variable],
) -> Any:
    """Run `program`, which assigns to `written`. If memory runs out, free it for a new attempt."""
    runtime = replicas[0].runtime
    try:
        return runtime.call(program, *inputs)
    except OUT_OF_MEMORY as error:
        written = list(written)
        has_xla_run = runtime.compiles and not isinstance(error, OutOfMemoryWhileCompiling)
        held = [variable for replica in replicas for variable in replica.variables]
        release([*held, *written], lost=written if has_xla_run else ())
        raise
