"""An ONNX model of standard operators."""

import logging
from pathlib import Path
from typing import Any

from tfbert import __version__
from tfbert._base.errors import TfbertError
from tfbert.export._formats.base import FIELDS, Format, Recipe, quoted

OPSETS = range(13, 19)  # what tf2onnx can write this model in
DEFAULT_OPSET = 14


class OnnxFile(Format):
    name = "onnx"
    suffix = ".onnx"
    options = ("opset",)

    @property
    def opset(self) -> int:
        return DEFAULT_OPSET if self.chosen.opset is None else self.chosen.opset

    def refuse_impossible(self, path: Path) -> None:
        if type(self.opset) is not int or self.opset not in OPSETS:
            raise TfbertError(f"opset is {self.opset!r}; give {OPSETS[0]} to {OPSETS[-1]}.")
        self._require("onnx", "tf2onnx", "onnxruntime")
        self._require_one_message()

    def write(self, path: Path) -> None:
        import onnx

        model, arrays = self._converted()
        graph = model.graph
        weights = [value.name for value in graph.input if value.name in arrays]
        del graph.input[:]
        for name in self.source.inputs:  # tf2onnx drops one that the model ignores
            value = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT32, [None, None])
            graph.input.append(value)
        graph.initializer.extend(onnx.numpy_helper.from_array(arrays.pop(n), n) for n in weights)
        for value in (*graph.input, *graph.output):
            is_target = self.source.generates and value.name not in FIELDS
            names = "batch", "target_length" if is_target else "length"
            for axis, name in zip(value.type.tensor_type.shape.dim, names, strict=False):
                if not axis.dim_value:
                    axis.dim_param = name
        foreign = {node.op_type for node in graph.node if node.domain}
        if foreign:
            raise TfbertError(f"tf2onnx has no standard form for {foreign}. Try another --opset.")
        del model.opset_import[:]  # tf2onnx also names a set that it does not use
        model.opset_import.append(onnx.helper.make_opsetid("", self.opset))
        model.producer_name = "tfbert"
        model.producer_version = __version__
        graph.name = self.source.task.name
        graph.doc_string = ""
        path.write_bytes(model.SerializeToString())

    def _converted(self) -> tuple[Any, dict[str, Any]]:
        """With the weights as inputs, since tf2onnx copies its graph at every pass."""
        from tfbert._engine import keras, tf
        from tfbert.export._graph import Graph, id_specs, signature

        graph = Graph(self.source)
        network = graph.network()
        weights = network.named_weights
        flipped = {f"{linear.name}.kernel" for linear in network.block_linears if linear.transposed}
        arrays = {n: w.numpy().T if n in flipped else w.numpy() for n, w in weights.items()}
        specs = id_specs(self.source.inputs)
        specs |= {name: tf.TensorSpec(array.shape, name=name) for name, array in arrays.items()}

        def logits(given: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            values = (tf.transpose(given[n]) if n in flipped else given[n] for n in weights)
            with keras.StatelessScope(list(zip(weights.values(), values, strict=True))):
                return {"logits": graph.logits(given)}

        import tf2onnx

        logging.getLogger("tf2onnx").setLevel(logging.ERROR)
        model, _ = tf2onnx.convert.from_function(signature(logits, specs), [specs], self.opset)
        return model, arrays

    def recipe(self, path: Path) -> Recipe:
        load = f"session = onnxruntime.InferenceSession({quoted(path)})"
        call = '(logits,) = session.run(["logits"], inputs)'
        return self._on_ids(path, "import numpy as np\nimport onnxruntime", load, call)
