"""The training step: forward, backward, clipping and AdamW, in one program unless it is split."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfbert._data.batching.batch import Batch, Layout, layout_of
from tfbert._engine.backward import keeping, recomputing
from tfbert._engine.cpu_arithmetic import arithmetic_for
from tfbert._engine.optimizer import AdamW, LossScale, Tensors
from tfbert._engine.pipeline import Steps, epoch_dataset, read_ahead
from tfbert._engine.runtime import OUT_OF_MEMORY, Runtime, abandon
from tfbert._families.family import Arrays, to_ours, to_theirs
from tfbert._memory.plan import WHOLE, MemoryPlan
from tfbert._models.arithmetic import using
from tfbert._models.build import build
from tfbert._models.dropout import token_keys
from tfbert._models.layers import Types
from tfbert._models.losses import counted, summed_loss
from tfbert._models.network import Outputs
from tfbert._specs.job import Job

_TOKENS = "embeddings.tokens.table"

MicroBatch = tuple[Batch, tf.Tensor]  # a step or a micro-batch, with its targets


class Trainer:
    """Holds only the embedding rows of the tokens in the job's data.

    The other rows never get a gradient, so all that AdamW does to them is decay, and `tensors`
    applies that at the end. The result is the same, and each step touches far fewer weights.
    """

    def __init__(
        self, job: Job, runtime: Runtime, tensors: Arrays, memory: MemoryPlan = WHOLE
    ) -> None:
        self.job, self.runtime, self.memory = job, runtime, memory
        self.plan = job.split(memory.parts)
        self.share = range(memory.micro_batches)  # this process's, of each step's parts
        arrays = to_ours(job.spec.rows, tensors)
        self._whole_table = arrays[_TOKENS]
        arrays[_TOKENS] = self._whole_table[job.used_ids]
        with runtime.scope():
            self.model = build(job.spec, Types(runtime.precision), job.used_ids)
            self.model.load(arrays)
            rng = np.random.default_rng([job.config.seed, 0x10AA])
            for linear in self.model.linears if job.config.lora_rank else ():
                if job.trains(f"{linear.name}.lora.narrow"):
                    linear.adapt(job.config.lora_rank or 0, rng)
            self._weights = {n: w.value for n, w in self.model.named.items() if job.trains(n)}
            self._optimizer = AdamW(self._weights, job.config, job.steps)
            self._scale = LossScale() if runtime.precision == "float16" else None
            # Variables and not constants, so that one compiled program serves every seed.
            self._seed = tf.Variable(job.config.seed, dtype=tf.int64)
            self._step = tf.Variable(0, dtype=tf.int64)
            # Of the micro-batches so far. They are zero between steps.
            shapes = {name: weight.shape for name, weight in self._weights.items()}
            shapes = shapes | {"total": (), "count": ()} if memory.parts > 1 else {}
            self._sums = {name: tf.Variable(tf.zeros(shape)) for name, shape in shapes.items()}
        self._program = runtime.function(self._accumulate if self._sums else self._train)
        self._finish = runtime.function(self._apply_sums)
        self.layouts: set[Layout] = set()  # those that have run, and so been compiled

    def batches(self, epoch: int, steps: Steps | None = None) -> Iterator[MicroBatch]:
        """A step is one of these for each part of `share`."""
        parts = steps and [step * self.memory.parts + i for step in steps for i in self.share]
        return read_ahead(epoch_dataset(self.plan, epoch, self.job.train, parts))

    def steps(self, epoch: int, steps: Steps) -> Iterator[tuple[MicroBatch, ...]]:
        parts = self.batches(epoch, steps) if steps else iter(())
        return zip(*[parts] * len(self.share), strict=True)

    def step(self, *parts: MicroBatch) -> Tensors:
        """Start a step. Reading one of its results waits for the device."""
        for batch, targets in parts:
            self.layouts.add(layout_of(batch))
            results = self._call(self._program, batch, targets, writes_state=not self._sums)
        return self._call(self._finish) if self._sums else results

    def backward(self, batch: Batch, targets: tf.Tensor) -> tuple[tf.Tensor, Outputs, Tensors]:
        """The loss, the model's outputs, and the gradients times the loss scale."""
        outputs, gradients = self._gradients(batch, targets, None)
        return tf.divide(*self._loss(batch, outputs.logits, targets)), outputs, gradients

    @property
    def replicas(self) -> list["Trainer"]:
        """One for each device of this process."""
        return [self]

    @property
    def loss_scale(self) -> tf.Tensor | float:
        return self._scale.value.read_value() if self._scale else 1.0

    @property
    def state(self) -> dict[str, tf.Variable]:
        """All that training changes."""
        scale = self._scale.state if self._scale else {}
        return {**self._weights, **self._optimizer.state, **scale, "step": self._step}

    def learned(self) -> Arrays:
        """The part of the state that `tensors` depends on."""
        variables = self._weights | {"decayed": self._optimizer.decayed}
        return {name: variable.numpy() for name, variable in variables.items()}

    def restore(self, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
        state = self.state
        for name, array in arrays:
            state[name].assign(array)

    def tensors(self, arrays: Arrays | None = None, unused: float | None = None) -> Arrays:
        """The weights, or other `arrays` of their shapes, under transformers' names.

        The embedding rows that the model does not hold are their first values times `unused`.
        """
        arrays = arrays or self.model.arrays()
        if unused is None:
            unused = self._optimizer.decayed if _TOKENS in self._weights else 1.0
        table = self._whole_table * np.float32(unused)
        table[self.job.used_ids] = arrays[_TOKENS]
        arrays[_TOKENS] = table
        for linear in self.model.linears:
            linear.merge(arrays)
        return to_theirs(self.job.spec.rows, arrays)

    def _call(self, program: Callable[..., Any], *inputs: Any, writes_state: bool = True) -> Any:
        try:
            return self.runtime.call(program, *inputs)
        except OUT_OF_MEMORY:
            for replica in self.replicas:
                replica._give_up(writes_state)
            raise

    def _give_up(self, was_writing_state: bool) -> None:
        """Make room for the next attempt. TensorFlow's registry of gradients would keep it all."""
        frozen = [w.value for name, w in self.model.named.items() if name not in self._weights]
        state = list(self.state.values())
        abandon([*self._sums.values(), *state * was_writing_state])
        for variable in frozen + state * (not was_writing_state):
            tf.raw_ops.AssignVariableOp(resource=variable.handle, value=tf.zeros(0, variable.dtype))

    def _loss(self, batch: Batch, logits: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, ...]:
        task, real = self.job.spec.task, counted(self.model.kind, batch, targets)
        return summed_loss(task.problem_type, logits, targets, real, self.job.class_weights)

    def _gradients(
        self, batch: Batch, targets: tf.Tensor, divisor: int | None
    ) -> tuple[Outputs, Tensors]:
        def objective(logits: tf.Tensor) -> tf.Tensor:
            total, count = self._loss(batch, logits, targets)
            return total / (divisor or count) * self.loss_scale

        work = self.model, self._weights, batch, token_keys(batch, self._seed, self._step)
        with using(arithmetic_for(self.runtime)):
            if self.memory.recompute:
                return recomputing(*work, objective, self.runtime.compiles)
            return keeping(*work, objective)

    def _train(self, batch: Batch, targets: tf.Tensor) -> Tensors:
        loss, _, gradients = self.backward(batch, targets)
        return self._apply(loss, gradients, 1.0)

    def _accumulate(self, batch: Batch, targets: tf.Tensor) -> None:
        # The step's true count is known only at its end. Its size keeps float16 in range.
        outputs, gradients = self._gradients(batch, targets, self.job.plan.batch_size)
        total, count = self._loss(batch, outputs.logits, targets)
        for name, value in (gradients | {"total": total, "count": count}).items():
            self._sums[name].assign_add(value, read_value=False)

    def _apply_sums(self) -> Tensors:
        sums = {name: variable.read_value() for name, variable in self._sums.items()}
        total, count = sums.pop("total"), sums.pop("count")
        results = self._apply(total / count, sums, self.job.plan.batch_size / count)
        for variable in self._sums.values():
            variable.assign(tf.zeros(variable.shape), read_value=False)
        return results

    def _apply(self, loss: tf.Tensor, gradients: Tensors, factor: tf.Tensor | float) -> Tensors:
        results = self._optimizer.apply(gradients, factor / self.loss_scale, loss)
        if self._scale:
            results["loss_scale"] = self.loss_scale
            self._scale.update(results["skipped"])
        self._step.assign_add(1)
        return {"loss": loss, **results}
