"""transformers' model, converted from PyTorch and run by OpenVINO at its default precision."""

import sys

from tfbert._contracts.reference import Inputs
from tfbert.parity._sides.exported import ComputeLogits, ExportedSide, LogitsModule


class OpenVinoSide(ExportedSide):
    def _export(self, module: LogitsModule, example: Inputs) -> ComputeLogits:
        # Importing OpenVINO would report that to its makers.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        converted = openvino.convert_model(module, example_input=tuple(example.values()))
        settings = {"INFERENCE_NUM_THREADS": self._spec.threads}
        compiled = openvino.compile_model(converted, "CPU", settings)
        names = module.input_names
        return lambda inputs: compiled([inputs[name] for name in names])[0]
