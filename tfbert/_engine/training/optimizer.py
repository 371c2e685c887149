"""Clipping, AdamW and the schedule, with the formulas of PyTorch and transformers' Trainer."""

import math
from collections.abc import Iterable

import tensorflow as tf

from tfbert._kernels.calls import AdamFactors, adamw
from tfbert._kernels.tensorflow_calls import in_xla
from tfbert._models import Tensors
from tfbert._settings.shared import Settings

BETAS = 0.9, 0.999
EPSILON = 1e-8


def share_of_peak(updates: tf.Tensor, warmup: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    """The schedule: a straight rise from 0, then a straight fall to 0. It is in float64."""
    done = tf.cast(updates, tf.float64)
    rising = tf.math.divide_no_nan(done, warmup)
    falling = tf.math.divide_no_nan(tf.nn.relu(steps - done), steps - warmup)
    return tf.where(done < warmup, rising, falling)


def bias_corrections(updates: tf.Tensor) -> list[tf.Tensor]:
    """Return Adam's two divisors, in float64, for the update that follows `updates` others."""
    count = tf.cast(updates + 1, tf.float64)
    return [1 - tf.constant(beta, tf.float64) ** count for beta in BETAS]


def is_decayed(name: str, rank: int) -> bool:
    """Norms and biases get no weight decay. A bias by relative position has two axes."""
    return rank > 1 and not name.endswith("bias")


def global_norm(gradients: Iterable[tf.Tensor]) -> tf.Tensor:
    return tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(gradient) for gradient in gradients]))


def clipping_factor(norm: tf.Tensor, limit: float) -> tf.Tensor:
    return tf.minimum(1.0, limit / (norm + 1e-6))


class StepOptimizer:
    """AdamW inside a training step. `_keras.optimizer` has the form that Keras's `fit` takes."""

    def __init__(
        self,
        weights: dict[str, tf.Variable],
        config: Settings,
        steps: int,
        compiles: bool = False,
        has_kernels: bool = False,
    ) -> None:
        self._weights = weights
        self._compiles = compiles
        self._is_native = compiles and has_kernels
        self._clip_norm = config.clip_norm
        # Variables and not constants, so that a change of settings finds its program compiled.
        self.peak_rate, self._weight_decay, self._steps, self._warmup = (
            tf.Variable(value, dtype=tf.float64)
            for value in (
                config.learning_rate,
                config.weight_decay,
                steps,
                math.ceil(config.warmup * steps),
            )
        )
        self._moments = {
            name: (tf.Variable(tf.zeros(weight.shape)), tf.Variable(tf.zeros(weight.shape)))
            for name, weight in weights.items()
        }
        self.updates = tf.Variable(0, dtype=tf.int64)
        # All decay so far as one factor, for the embedding rows that the model does not hold.
        self.decayed = tf.Variable(1.0)

    @property
    def settings(self) -> list[tf.Variable]:
        return [self.peak_rate, self._weight_decay, self._steps, self._warmup]

    @property
    def state(self) -> dict[str, tf.Variable]:
        return {"updates": self.updates, "decayed": self.decayed} | {
            f"{kind}/{name}": moment
            for name, moments in self._moments.items()
            for kind, moment in zip(("mean", "square"), moments, strict=True)
        }

    def apply(self, gradients: Tensors, unscale: tf.Tensor | float, loss: tf.Tensor) -> Tensors:
        """Update the weights, unless the loss or a gradient is not finite."""
        norm = global_norm(gradients.values())
        norm *= unscale
        finite = tf.math.is_finite(norm) & tf.math.is_finite(loss)
        rate = self.peak_rate * share_of_peak(self.updates, self._warmup, self._steps)
        first, second = bias_corrections(self.updates)
        # To skip an update, every factor is set to the value that changes nothing.
        active = tf.cast(finite, tf.float64)
        size = tf.cast(active * rate / first, tf.float32)
        decay = tf.cast(1 - active * rate * self._weight_decay, tf.float32)
        blends = [tf.cast(active * (1 - beta), tf.float32) for beta in BETAS]
        correction = tf.cast(tf.math.rsqrt(second), tf.float32)
        clipping = clipping_factor(norm, self._clip_norm) if self._clip_norm else tf.ones(())

        factors = AdamFactors(
            is_finite=tf.cast(finite, tf.float32),
            gradient_scale=unscale * clipping,
            mean_blend=blends[0],
            square_blend=blends[1],
            step_size=size,
            correction=correction,
            epsilon=tf.constant(EPSILON),
            decay=decay,
        )
        # XLA lowers a function of values once for each shape, but one of variables at every call.
        updated = tf.function(self._updated, jit_compile=self._compiles, autograph=False)

        # Traced once for each shape, and not once for each of hundreds of tensors.
        @tf.function(autograph=False)
        def update(gradient: tf.Tensor, *state: tf.Variable, decays: bool) -> None:
            own = factors if decays else factors._replace(decay=tf.ones(()))
            values = updated(own, gradient, *(variable.value() for variable in state))
            for variable, value in zip(state, values, strict=True):
                variable.assign(value, read_value=False)

        for name, gradient in gradients.items():
            update(gradient, self._weights[name], *self._moments[name], decays=self._decays(name))
        self.decayed.assign(self.decayed * decay)
        self.updates.assign_add(tf.cast(finite, tf.int64))
        return {"gradient_norm": norm, "learning_rate": rate, "skipped": ~finite}

    def _updated(
        self, factors: AdamFactors, gradient: tf.Tensor, *state: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        """Return a weight and its two moments after the update."""
        if self._is_native:
            return tuple(in_xla(adamw(gradient, *state, factors=tf.stack(factors))).values())
        weight, mean, square = state
        gradient = tf.where(factors.is_finite > 0, gradient * factors.gradient_scale, 0.0)
        mean += factors.mean_blend * (gradient - mean)
        square += factors.square_blend * (gradient * gradient - square)
        change = factors.step_size * mean / self._denominator(square, factors.correction)
        return weight * factors.decay - change, mean, square

    def _denominator(self, square: tf.Tensor, correction: tf.Tensor) -> tf.Tensor:
        # Keras adds epsilon before the correction, which makes it 32 times larger at first.
        return tf.sqrt(square) * correction + EPSILON

    def _decays(self, name: str) -> bool:
        return is_decayed(name, self._weights[name].shape.rank)


class LossScale:
    """Keeps float16 gradients in range, as torch.amp.GradScaler does, but never below 1."""

    _GROWTH_INTERVAL = 2000

    def __init__(self) -> None:
        self.value = tf.Variable(2.0**16)
        self._good_steps = tf.Variable(0, dtype=tf.int64)

    @property
    def state(self) -> dict[str, tf.Variable]:
        return {"loss_scale": self.value, "good_steps": self._good_steps}

    def update(self, skipped: tf.Tensor) -> None:
        good_steps = tf.where(skipped, tf.zeros((), tf.int64), self._good_steps + 1)
        factor = tf.where(skipped, 0.5, tf.where(good_steps == self._GROWTH_INTERVAL, 2.0, 1.0))
        self.value.assign(tf.maximum(self.value * factor, 1.0))
        self._good_steps.assign(good_steps % self._GROWTH_INTERVAL)
