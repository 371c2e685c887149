"""A job on this process's devices: its batches, its step, and the weights that come of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfbert._contracts.job import Job
from tfbert._data.batching.batch import Layout, layout_of, tally
from tfbert._engine.runtime import Runtime
from tfbert._engine.training.gradient_cache import GradientCachingStep
from tfbert._engine.training.pipeline import StepNumbers, epoch_dataset, read_ahead, stacks_dataset
from tfbert._engine.training.replica import Replica
from tfbert._engine.training.stacks import steps_in_a_stack
from tfbert._engine.training.steps import (
    MicroBatch,
    ReplicatedStep,
    SplitStep,
    StackedSteps,
    TrainingStep,
    WholeStep,
)
from tfbert._families.weights import TOKEN_TABLE, Arrays, to_ours, to_theirs
from tfbert._memory.plan import WHOLE, MemoryPlan
from tfbert._models import Tensors


class StepCall(NamedTuple):
    """What one call of the training program is given."""

    steps: StepNumbers  # of the epoch
    micro_batches: tuple[MicroBatch, ...]  # of the one step, or one stack of all the steps
    layout: Layout
    tally: list[int]  # this process's examples, real tokens and computed tokens


class Trainer:
    """Its models hold only the embedding rows of the tokens in the job's data.

    The other rows never get a gradient, so all that AdamW does to them is decay, and `tensors`
    applies that at the end. The result is the same, and each step touches far fewer weights.
    """

    def __init__(
        self,
        job: Job,
        runtime: Runtime,
        tensors: Arrays,
        memory: MemoryPlan = WHOLE,
        strategy: tf.distribute.Strategy | None = None,
        rank: int = 0,
    ) -> None:
        """`rank` is this process's place among the workers that `strategy` joins."""
        self.job = job
        self.runtime = runtime
        self.memory = memory
        self.plan = job.split_plan(memory.splits)
        self.layouts: set[Layout] = set()  # those that have run, and so been compiled

        arrays = to_ours(job.spec.rows, tensors)
        self._whole_table = arrays[TOKEN_TABLE]
        arrays[TOKEN_TABLE] = self._whole_table[job.used_ids]
        devices = len(strategy.extended.worker_devices) if strategy else 1
        others = [
            Replica(job, replace(runtime, index=index), dict(arrays), memory.recompute)
            for index in range(1, devices)
        ]
        self.replica = Replica(job, runtime, arrays, memory.recompute)  # the first device's
        self.replicas = [self.replica, *others]
        self.model = self.replica.model

        own = devices * memory.micro_batches
        self._own_micro_batches = range(rank * own, (rank + 1) * own)  # of each step's
        # Only a GPU can finish a step sooner than Python can start one.
        may_stack = runtime.device == "GPU" and runtime.compiles and memory.splits == 1
        self.steps_in_a_call = steps_in_a_stack(self.plan) if may_stack and not strategy else 1
        self.training_step: TrainingStep
        if strategy:
            self.training_step = ReplicatedStep(self.replicas, strategy)
        elif memory.micro_batches > 1:
            self.training_step = SplitStep(self.replica)
        elif self.steps_in_a_call > 1:
            self.training_step = StackedSteps(self.replica, self.steps_in_a_call)
        else:
            self.training_step = WholeStep(self.replica)
        if memory.splits > 1 and not job.spec.task.loss_is_a_sum:
            self.training_step = GradientCachingStep(
                self.training_step, self.replicas, self._own_micro_batches, memory.splits, strategy
            )

    def batches(self, epoch: int, steps: StepNumbers | None = None) -> Iterator[MicroBatch]:
        """Return this process's micro-batches of `steps`, or all of the epoch's."""
        chosen = None
        if steps is not None:
            splits = self.memory.splits
            chosen = [step * splits + own for step in steps for own in self._own_micro_batches]
        return read_ahead(epoch_dataset(self.plan, epoch, self.job.train, chosen))

    def steps(self, epoch: int, steps: StepNumbers) -> Iterator[tuple[MicroBatch, ...]]:
        """Return the arguments of `step` for each of `steps`."""
        if not steps:
            return iter(())
        micro_batches = self.batches(epoch, steps)
        return zip(*[micro_batches] * len(self._own_micro_batches), strict=True)

    def calls(self, epoch: int, groups: Sequence[StepNumbers]) -> Iterator[StepCall]:
        """Return a call for each group, which holds up to `steps_in_a_call` of an epoch's steps."""
        if self.steps_in_a_call > 1:
            return read_ahead(self._stacked_calls(epoch, groups))
        return self._single_calls(epoch, groups)

    def _single_calls(self, epoch: int, groups: Sequence[StepNumbers]) -> Iterator[StepCall]:
        steps = self.steps(epoch, [step for (step,) in groups])
        for group, micro_batches in zip(groups, steps, strict=True):
            batches = [batch for batch, _ in micro_batches]
            counts = np.sum([tally(batch) for batch in batches], axis=0).tolist()
            yield StepCall(group, micro_batches, layout_of(batches[0]), counts)

    def _stacked_calls(self, epoch: int, groups: Sequence[StepNumbers]) -> Iterator[StepCall]:
        if not groups:
            return
        stacks = stacks_dataset(self.plan, epoch, self.job.train, groups, self.steps_in_a_call)
        for group, (stack, counts) in zip(groups, stacks, strict=True):
            with self.runtime.scope():
                on_device = tf.nest.map_structure(tf.identity, stack)
            yield StepCall(group, (on_device,), self.plan.layouts[0], counts.numpy().tolist())

    def run(self, call: StepCall) -> Tensors:
        """Start a call's steps. Each result has an entry for each step, and then maybe padding."""
        if not isinstance(self.training_step, StackedSteps):
            return self.step(*call.micro_batches)
        self.layouts.add(call.layout)
        return self.training_step.run_stack(call.micro_batches[0], len(call.steps))

    def step(self, *micro_batches: MicroBatch) -> Tensors:
        """Start a step. Reading one of its results waits for the device."""
        self.layouts.update(layout_of(batch) for batch, _ in micro_batches)
        return self.training_step.run(micro_batches)

    @property
    def state(self) -> dict[str, tf.Variable]:
        """All that training changes. Every replica holds the same."""
        return self.replica.state

    def learned(self) -> Arrays:
        """Return the part of the state that `tensors` depends on."""
        variables = self.replica.weights | {"decayed": self.replica.optimizer.decayed}
        return {name: variable.numpy() for name, variable in variables.items()}

    def restore(self, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
        states = [replica.state for replica in self.replicas]
        for name, array in arrays:
            for state in states:
                state[name].assign(array)

    def _current_arrays(self) -> Arrays:
        """On a CPU they are read-only views. A later step copies whatever is still held."""
        if self.runtime.device != "CPU":
            return self.model.arrays()
        weights = self.model.named_weights.items()
        return {name: np.asarray(memoryview(weight.value.read_value())) for name, weight in weights}

    def tensors(self, arrays: Arrays | None = None, unused: float | None = None) -> Arrays:
        """Return the weights, or other `arrays` of their shapes, under transformers' names.

        The embedding rows that the model does not hold are their first values times `unused`.
        """
        arrays = arrays or self._current_arrays()
        if unused is None:
            unused = self.replica.optimizer.decayed if TOKEN_TABLE in self.replica.weights else 1.0
        table = self._whole_table * np.float32(unused)
        table[self.job.used_ids] = arrays[TOKEN_TABLE]
        arrays[TOKEN_TABLE] = table
        for linear in self.model.block_linears:
            linear.merge_adapter(arrays)
        return to_theirs(self.job.spec.rows, arrays)
