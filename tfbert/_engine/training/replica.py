"""One device's copy of the model and the optimizer, and the two halves of a training step."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfbert._contracts.job import Job
from tfbert._data.batching.batch import Batch
from tfbert._engine.build import build_network
from tfbert._engine.kernels.choice import kernels_for
from tfbert._engine.runtime import Runtime
from tfbert._engine.training.backward import keeping_activations, recomputing_activations
from tfbert._engine.training.optimizer import LossScale, StepOptimizer
from tfbert._families.weights import Arrays
from tfbert._models import Tensors
from tfbert._models.dropout import token_seeds
from tfbert._models.kernels import using
from tfbert._models.layers import Dtypes
from tfbert._models.losses import LossOptions, SummedLoss, mean_of
from tfbert._models.network import Outputs

_ADAPTER_STREAM = 0x10AA  # keeps LoRA's random numbers apart from others of the same seed


class CachedGradients(NamedTuple):
    """Stands in for a micro-batch's targets, once the whole step's loss is known."""

    of_logits: tf.Tensor
    total: tf.Tensor  # its share of the loss
    divisor: tf.Tensor

    def summed_loss(self, logits: tf.Tensor) -> SummedLoss:
        """Return a loss whose value is `total`, and whose gradient is `of_logits`."""
        surrogate = tf.reduce_sum(logits * self.of_logits)
        return SummedLoss(self.total + (surrogate - tf.stop_gradient(surrogate)), self.divisor)


class Replica:
    def __init__(self, job: Job, runtime: Runtime, arrays: Arrays, recomputes: bool) -> None:
        """`arrays` are the starting weights, by our names. They are emptied on the way."""
        self.job = job
        self.runtime = runtime
        self._recomputes = recomputes
        # Called once a step is traced. Python is then idle until XLA has compiled it.
        self.when_traced: Callable[[], object] = lambda: None
        with runtime.scope():
            self.model = build_network(job.spec, arrays, Dtypes(runtime.precision), job.used_ids)
            if job.config.lora_rank:
                self._add_adapters(job.config.lora_rank)
            named = self.model.named_weights
            self.weights = {name: named[name].value for name in named if job.trains(name)}
            self.optimizer = StepOptimizer(
                self.weights, job.config, job.steps, runtime.compiles, bool(runtime.kernels)
            )
            self._scale = LossScale() if runtime.precision == "float16" else None
            # Variables and not constants, so that one compiled program serves every seed.
            self._seed = tf.Variable(job.config.seed, dtype=tf.int64)
            self._step = tf.Variable(0, dtype=tf.int64)

    @property
    def loss_scale(self) -> tf.Tensor | float:
        return self._scale.value.read_value() if self._scale else 1.0

    @cached_property
    def state(self) -> dict[str, tf.Variable]:
        """All that training changes."""
        scale = self._scale.state if self._scale else {}
        return {**self.weights, **self.optimizer.state, **scale, "step": self._step}

    @property
    def result_names(self) -> list[str]:
        """The keys of what `update` returns."""
        names = ["loss", "gradient_norm", "learning_rate", "skipped"]
        return [*names, "loss_scale"] if self._scale else names

    @property
    def variables(self) -> list[tf.Variable]:
        """All that a step reads."""
        weights = [weight.value for weight in self.model.weights]
        return [*weights, *self.state.values(), *self.optimizer.settings, self._seed]

    def logits(self, batch: Batch) -> tf.Tensor:
        """Return the logits that `backward` will find in this step, dropout included."""
        with using(kernels_for(self.runtime)):
            return self.model(batch, token_seeds(batch, self._seed, self._step)).logits

    def backward(
        self, batch: Batch, targets: tf.Tensor, divisor: int | None = None
    ) -> tuple[SummedLoss, Outputs, Tensors]:
        """Return the loss, the model's outputs, and the gradients times the loss scale.

        The gradients are of the summed loss over `divisor`, or else over the loss's own count.
        """

        def summed_loss(logits: tf.Tensor) -> SummedLoss:
            if isinstance(targets, CachedGradients):
                return targets.summed_loss(logits)
            job = self.job
            options = LossOptions(job.class_weights, job.config.label_smoothing, job.code.loss)
            return self.model.summed_loss(batch, logits, targets, options)

        def objective(logits: tf.Tensor) -> tf.Tensor:
            loss = summed_loss(logits)
            return mean_of(loss.total, divisor or loss.divisor) * self.loss_scale

        seeds = token_seeds(batch, self._seed, self._step)
        with using(kernels_for(self.runtime)):
            if self._recomputes:
                outputs, gradients = recomputing_activations(
                    self.model, self.weights, batch, seeds, objective, self.runtime.compiles
                )
            else:
                outputs, gradients = keeping_activations(
                    self.model, self.weights, batch, seeds, objective
                )
        return summed_loss(outputs.logits), outputs, gradients

    def update(self, loss: tf.Tensor, gradients: Tensors, factor: tf.Tensor | float) -> Tensors:
        """Apply `factor` times the scaled gradients, and return the step's results."""
        results = self.optimizer.apply(gradients, factor / self.loss_scale, loss)
        if self._scale:
            results["loss_scale"] = self.loss_scale
            self._scale.update(results["skipped"])
        self._step.assign_add(1)
        self.when_traced()
        return {"loss": loss, **results}

    def _add_adapters(self, rank: int) -> None:
        rng = np.random.default_rng([self.job.config.seed, _ADAPTER_STREAM])
        for linear in self.model.block_linears:
            if self.job.trains(f"{linear.name}.lora.narrow"):
                linear.add_adapter(rank, rng)
