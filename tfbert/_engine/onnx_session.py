"""A network on packed batches of any shape, in ONNX Runtime with int8 kernels."""

import hashlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf

from tfbert._base.cache import cached, source_digest
from tfbert._base.console import stage
from tfbert._data.batching.batch import Batch
from tfbert._engine.onnx_graph import add_weights, convert
from tfbert._engine.optimizer import Tensors
from tfbert._models.network import Network

_OPSET = 17
_RANKS = {
    "token_ids": 1,
    "segment_ids": 1,
    "positions": 1,
    "sequence_ids": 2,
    "starts": 1,
    "examples": 1,
}
_ERRORS_ONLY = 3


class Int8Session:
    """Several threads may call it at once. Each call takes one core."""

    def __init__(self, network: Network) -> None:
        model = _packed_graph(network)
        add_weights(model, network, int8=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _ERRORS_ONLY
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        self._inputs = [value.name for value in self._session.get_inputs()]

    def __call__(self, batch: Batch) -> np.ndarray:
        (sequence_ids,) = batch.sequence_ids
        arrays = batch._asdict() | {"sequence_ids": sequence_ids}
        (logits,) = self._session.run(None, {name: arrays[name] for name in self._inputs})
        return logits


def _packed_graph(network: Network) -> onnx.ModelProto:
    """Return the graph without its weights, from the cache if it is there."""

    def logits(given: Tensors) -> tf.Tensor:
        fields = {name: given[name] for name in _RANKS}
        fields["sequence_ids"] = (given["sequence_ids"],)
        return network(Batch(**fields)).logits

    def write(folder: Path) -> None:
        specs = {
            name: tf.TensorSpec([None] * rank, tf.int32, name) for name, rank in _RANKS.items()
        }
        with stage("Compiling", "a graph for ONNX Runtime"):
            onnx.save(convert(network, logits, specs, _OPSET), folder / "graph.onnx")

    facts = (source_digest(), type(network), network.architecture, network.outputs)
    folder = cached(f"onnx-{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}", write)
    return onnx.load(folder / "graph.onnx", load_external_data=False)
