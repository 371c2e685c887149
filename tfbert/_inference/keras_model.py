"""A network as a Keras model on padded batches, which Keras can save and load."""

from pkgutil import resolve_name
from typing import Any

import keras

from tfbert._base.private_names import layers_within
from tfbert._contracts.model_spec import ModelSpec
from tfbert._engine.build import load_network
from tfbert._families.as_json import architecture_from_json, architecture_to_json
from tfbert._families.weights import Arrays
from tfbert._models.layers import FLOAT32
from tfbert._models.network import Network
from tfbert._models.padded import Padded
from tfbert._tasks.registry import all_tasks

# A saved file chooses among these by name, and so can never name other code.
_NETWORKS = {task.network.rpartition(":")[2]: task.network for task in all_tasks()}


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
    return as_keras_model(load_network(spec, tensors, "float32"))


def network_of(model: keras.Model) -> Network | None:
    found = [layer for layer in layers_within(model) if isinstance(layer, Logits)]
    return found[0].network if len(found) == 1 else None


def as_keras_model(network: Network) -> keras.Model:
    names = network.architecture.inputs
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in names}
    return keras.Model(inputs, Logits(network)(inputs), name=network.name)
