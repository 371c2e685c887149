"""A network as a Keras model on padded batches, which Keras can save and load."""

from pkgutil import resolve_name
from typing import Any

import keras

from tfbert._engine.build import load_network
from tfbert._engine.trainer import Trainer
from tfbert._families.as_json import architecture_from_json, architecture_to_json
from tfbert._families.weights import Arrays
from tfbert._models.layers import FLOAT32
from tfbert._models.network import Network
from tfbert._models.padded import Padded
from tfbert._specs.model_spec import ModelSpec
from tfbert._tasks.registry import TASKS

# A saved file chooses among these by name, and so can never name other code.
_NETWORKS = {task.network.rpartition(":")[2]: task.network for task in TASKS}


@keras.saving.register_keras_serializable("tfbert")
class Logits(Padded):
    def get_config(self) -> dict[str, Any]:
        return {
            "network": type(self.network).__name__,
            "architecture": architecture_to_json(self.network.architecture),
            "outputs": self.network.outputs,
            "trainable": self.trainable,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Logits":
        architecture = architecture_from_json(config["architecture"])
        network_type = resolve_name(_NETWORKS[config["network"]])
        layer = cls(network_type(architecture, config["outputs"], FLOAT32, None))
        layer.trainable = config["trainable"]
        return layer


def keras_model_of(spec: ModelSpec, tensors: Arrays) -> keras.Model:
    """Return a float32 model with a copy of the weights."""
    network = load_network(spec, tensors, "float32")
    return keras.Model(*_inputs_and_logits(network), name=network.name)


def network_of(model: keras.Model) -> Network | None:
    found = [layer for layer in model._flatten_layers() if isinstance(layer, Logits)]
    return found[0].network if len(found) == 1 else None


def _inputs_and_logits(network: Network) -> tuple[Any, Any]:
    names = network.architecture.inputs
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in names}
    return inputs, Logits(network)(inputs)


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

    Those lack unused tokens and may have adapters, so it saves a whole copy in their place.
    """
    model = keras.Model(*_inputs_and_logits(trainer.model), name=trainer.model.name)

    def whole() -> keras.Model:
        return keras_model_of(trainer.job.spec, trainer.tensors())

    model.save = lambda *arguments, **options: whole().save(*arguments, **options)
    model.save_weights = lambda *arguments, **options: whole().save_weights(*arguments, **options)
    model.optimizer = _OptimizerView(trainer)
    return model
