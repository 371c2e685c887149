"""`train`'s optimizer and schedule, for `keras.Model.compile`."""

import math
from typing import Any

import keras
import tensorflow as tf

from tfbert._base.errors import TfbertError
from tfbert._base.private_names import OptimizerBase
from tfbert._config.run_config import checked
from tfbert._engine.training.optimizer import (
    BETAS,
    EPSILON,
    bias_corrections,
    clipping_factor,
    global_norm,
    is_decayed,
    share_of_peak,
)


@keras.saving.register_keras_serializable("tfbert")
class WarmUpAndDecay(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, peak: float, steps: int, warmup: float) -> None:
        self.peak = peak
        self.steps = steps
        self.warmup = warmup

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        ends = tf.constant([math.ceil(self.warmup * self.steps), self.steps], tf.float64)
        return tf.cast(self.peak * share_of_peak(step, ends[0], ends[1]), tf.float32)

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak, "steps": self.steps, "warmup": self.warmup}


@keras.saving.register_keras_serializable("tfbert")
class AdamW(OptimizerBase):
    """PyTorch's AdamW, with the decay and the clipping of transformers' Trainer.

    Biases and norms get no decay. The gradients' global norm is clipped at `clip_norm`, or not at
    all if that is 0. With `steps`, the rate rises for the share `warmup` of them (0.1 by default),
    and then falls to 0.
    """

    def __init__(
        self,
        learning_rate: Any = 3e-5,
        *,
        weight_decay: float = 0.01,
        clip_norm: float = 1.0,
        steps: int | None = None,
        warmup: float | None = None,
        name: str = "adamw",
        **options: Any,
    ) -> None:
        if steps is not None:
            share = checked("warmup", 0.1 if warmup is None else warmup)
            peak = checked("learning_rate", learning_rate)
            learning_rate = WarmUpAndDecay(peak, checked("max_steps", steps), share)
        elif warmup:
            raise TfbertError("warmup is a share of the steps. Give steps=epochs * len(data) too.")
        super().__init__(learning_rate, weight_decay=weight_decay, name=name, **options)
        self.clip_norm = checked("clip_norm", clip_norm)

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._means, self._squares = self.add_optimizer_variables(variables, ["mean", "square"])
        self._decays = [
            is_decayed(variable.name, variable.ndim) and self.may_decay(variable)
            for variable in variables
        ]

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        index = self.index_of(variable)
        corrections = bias_corrections(self.iterations)
        first, second = (tf.cast(each, variable.dtype) for each in corrections)
        rate = tf.cast(learning_rate, variable.dtype)
        mean = self._means[index] * BETAS[0] + gradient * (1 - BETAS[0])
        square = self._squares[index] * BETAS[1] + gradient * gradient * (1 - BETAS[1])
        change = rate / first * mean / (tf.sqrt(square) * tf.math.rsqrt(second) + EPSILON)
        decay = self.weight_decay if self.weight_decay and self._decays[index] else 0.0
        self.assign(variable, variable * (1 - rate * decay) - change)
        self.assign(self._means[index], mean)
        self.assign(self._squares[index], square)

    def clipped(self, gradients: list[Any]) -> list[tf.Tensor]:
        values, places = zip(*map(_without_repeats, gradients), strict=True)
        clipped = super().clipped(list(values))
        if self.clip_norm:
            factor = clipping_factor(global_norm(clipped), self.clip_norm)
            clipped = [gradient * factor for gradient in clipped]
        # XLA does this look-up inside the update, so a table's whole gradient is never stored.
        return [
            gradient if rows is None else tf.gather(gradient, rows)
            for gradient, rows in zip(clipped, places, strict=True)
        ]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"clip_norm": self.clip_norm}


def _without_repeats(gradient: tf.Tensor | tf.IndexedSlices) -> tuple[tf.Tensor, tf.Tensor | None]:
    """An embedding's gradient comes as rows with repeats, whose norm is not that of their sums.

    Return those sums, with a last row of zeros, and the place among them of each row of the table.
    """
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient, None
    ids = gradient.indices
    count = tf.size(ids)
    firsts = tf.math.unsorted_segment_min(tf.range(count), ids, gradient.dense_shape[0])
    places = tf.minimum(firsts, count)
    return tf.math.unsorted_segment_sum(gradient.values, tf.gather(places, ids), count + 1), places
