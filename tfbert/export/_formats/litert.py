"""A LiteRT (TensorFlow Lite) model of built-in operators."""

import contextlib
import io
from importlib.util import find_spec
from pathlib import Path

from tfbert._base.errors import TfbertError
from tfbert._contracts.recipes import Recipe
from tfbert.export._formats.base import Format, quoted


class LiteRT(Format):
    name = "litert"
    suffix = ".tflite"
    options = ("int8",)

    def refuse_impossible(self, path: Path) -> None:
        self._require_int8_to_be_checkable()
        self._require_one_message()
        if not find_spec("ai_edge_litert"):
            raise TfbertError("the litert export is checked in ai-edge-litert. Install that.")

    def write(self, path: Path) -> None:
        from tfbert._base.startup import held_back
        from tfbert._engine import tf
        from tfbert.export._graph import Graph

        graph = Graph(self.source)
        function = graph.on_ids.get_concrete_function()  # type: ignore[attr-defined]
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function], graph)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        if self.chosen.int8:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        with held_back(), contextlib.redirect_stdout(io.StringIO()):
            path.write_bytes(converter.convert())

    def recipe(self, path: Path) -> Recipe:
        load = f"model = Interpreter({quoted(path)}).get_signature_runner()"
        call = 'logits = model(**inputs)["logits"]'
        imports = "import numpy as np\nfrom ai_edge_litert.interpreter import Interpreter"
        return self._on_ids(path, imports, load, call)
