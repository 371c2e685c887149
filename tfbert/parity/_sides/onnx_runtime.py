"""transformers' model, exported from PyTorch and optimised as ONNX Runtime's guide advises."""

from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model

from tfbert._contracts.reference import Inputs
from tfbert.parity._sides.exported import ComputeLogits, ExportedSide, LogitsModule

_OPSET = 17


class OnnxRuntimeSide(ExportedSide):
    def _export(self, module: LogitsModule, example: Inputs) -> ComputeLogits:
        module.model.set_attn_implementation("eager")  # the form that the optimizer fuses
        path = Path(self._spec.work, f"{self._baseline.name}.onnx")
        torch.onnx.export(
            module,
            tuple(example.values()),
            path,
            input_names=module.input_names,
            output_names=["logits"],
            dynamic_axes={name: {0: "batch", 1: "length"} for name in example},
            opset_version=_OPSET,
            dynamo=False,
        )
        self._optimize(path, module.model.config)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._spec.threads
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        names = [each.name for each in session.get_inputs()]
        return lambda inputs: session.run(["logits"], {name: inputs[name] for name in names})[0]

    def _optimize(self, path: Path, config: Any) -> None:
        """Fuse the file's operators, and quantize it if the baseline is int8."""
        fused = optimize_model(str(path), "bert", config.num_attention_heads, config.hidden_size)
        print("Fused operators:", fused.get_fused_operator_statistics())  # for the log
        fused.save_model_to_file(str(path))
        if self._baseline.precision == "int8":
            fused_types = {"DefaultTensorType": onnx.TensorProto.FLOAT}
            quantize_dynamic(path, path, per_channel=True, extra_options=fused_types)
