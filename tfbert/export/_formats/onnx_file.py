"""An ONNX model of standard operators."""

from pathlib import Path

from tfbert import __version__
from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._contracts.recipes import Recipe
from tfbert.export._formats.base import Format, quoted

OPSETS = range(13, 19)  # what tf2onnx can write this model in
DEFAULT_OPSET = 14


class OnnxFile(Format):
    name = "onnx"
    suffix = ".onnx"
    options = ("opset", "input_names", "int8")

    @property
    def opset(self) -> int:
        return DEFAULT_OPSET if self.chosen.opset is None else self.chosen.opset

    def refuse_impossible(self, path: Path) -> None:
        if type(self.opset) is not int or self.opset not in OPSETS:
            raise TfbertError(f"opset is {self.opset!r}; give {OPSETS[0]} to {OPSETS[-1]}.")
        if self.chosen.input_names not in ("tfbert", "transformers"):
            raise TfbertError(
                f"input_names is {self.chosen.input_names!r}; give tfbert or transformers."
            )
        self._require_int8_to_be_checkable()
        self._require("onnx", "tf2onnx", "onnxruntime")
        self._require_one_message()

    def write(self, path: Path) -> None:
        import onnx

        from tfbert.export._graph import Graph, id_specs
        from tfbert.export._onnx_graph import add_weights, convert

        padded = Graph(self.source)
        model = convert(padded.network(), padded.logits, id_specs(self.source.inputs), self.opset)
        add_weights(model, padded.network(), self.chosen.int8)
        graph = model.graph
        del graph.input[:]
        for ours, name in self.input_names.items():  # tf2onnx drops one that the model ignores
            kind = onnx.TensorProto.INT32 if name == ours else onnx.TensorProto.INT64
            graph.input.append(onnx.helper.make_tensor_value_info(name, kind, [None, None]))
            if name != ours:
                cast = onnx.helper.make_node("Cast", [name], [ours], to=onnx.TensorProto.INT32)
                graph.node.insert(0, cast)
        for value in (*graph.input, *graph.output):
            is_target = self.source.generates and value.name.startswith(("decoder_", "logits"))
            names = "batch", "target_length" if is_target else "length"
            for axis, name in zip(value.type.tensor_type.shape.dim, names, strict=False):
                if not axis.dim_value:
                    axis.dim_param = name
        foreign = {node.op_type for node in graph.node if node.domain}
        if foreign:
            raise TfbertError(
                f"tf2onnx has no standard form for {foreign}. Try another {option('opset')}."
            )
        model.producer_name = "tfbert"
        model.producer_version = __version__
        graph.name = self.source.task.name
        graph.doc_string = ""
        path.write_bytes(model.SerializeToString())

    def recipe(self, path: Path) -> Recipe:
        load = f"session = onnxruntime.InferenceSession({quoted(path)})"
        call = '(logits,) = session.run(["logits"], inputs)'
        return self._on_ids(path, "import numpy as np\nimport onnxruntime", load, call)
