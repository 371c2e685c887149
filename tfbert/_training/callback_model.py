"""The Keras model that a run's callbacks are given."""

from typing import Any

import keras

from tfbert._engine.training.trainer import Trainer
from tfbert._inference.keras_model import as_keras_model, keras_model_of


class _OptimizerView:
    """What callbacks read and set of an optimizer. The rate is the schedule's peak."""

    def __init__(self, trainer: Trainer) -> None:
        self._optimizers = [replica.optimizer for replica in trainer.replicas]
        self.iterations = self._optimizers[0].updates

    @property
    def learning_rate(self) -> Any:
        return self._optimizers[0].peak_rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        for optimizer in self._optimizers:
            optimizer.peak_rate.assign(float(rate))


def model_for_callbacks(trainer: Trainer) -> keras.Model:
    """Return a model on the trainer's own weights.

    Those lack the rows of unused tokens and may have adapters, so `save` writes a complete copy.
    """
    model = as_keras_model(trainer.model)

    def whole() -> keras.Model:
        return keras_model_of(trainer.job.spec, trainer.tensors())

    model.save = lambda *arguments, **options: whole().save(*arguments, **options)
    model.save_weights = lambda *arguments, **options: whole().save_weights(*arguments, **options)
    model.optimizer = _OptimizerView(trainer)
    return model
