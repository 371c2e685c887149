"""The model as a TensorFlow function on padded batches of any size."""

from collections.abc import Callable

from tfbert._engine import tf
from tfbert._engine.build import load_network
from tfbert._models.padded import Padded
from tfbert.export._source import Source


class Graph(tf.Module):
    def __init__(self, source: Source) -> None:
        network = load_network(source.spec, source.spec.tensors(seed=0), "float32")
        layer = Padded(network)
        self.weights = [weight.value for weight in network.weights]
        # Behind functions, so that saving finds the variables and nothing else of Keras.
        self.network: Callable = lambda: network
        self.logits: Callable[[dict[str, tf.Tensor]], tf.Tensor] = lambda ids: layer.call(ids)
        self.on_ids = signature(
            lambda inputs: {"logits": self.logits(inputs)}, id_specs(source.inputs)
        )


def id_specs(names: tuple[str, ...]) -> dict[str, tf.TensorSpec]:
    return {name: tf.TensorSpec([None, None], tf.int32, name) for name in names}


def signature(body: Callable, specs: dict[str, tf.TensorSpec]) -> Callable:
    return tf.function(body, input_signature=[specs], autograph=False)
