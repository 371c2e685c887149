"""transformers' model, exported from PyTorch and optimised as ONNX Runtime's guide advises."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model

from tfbert._contracts.reference import Inputs
from tfbert.parity._contenders import pytorch
from tfbert.parity._contenders.exported import BATCH_SIZE, LogitsModule, masked_example
from tfbert.parity._contenders.torch_training import load_model

_OPSET = 17


class Contender(pytorch.Contender):
    """It tokenizes, sorts and pads as the tuned PyTorch does, and only predicts."""

    def start_predicting(self, head: str) -> None:
        model = load_model(self._spec, head).eval()
        model.set_attn_implementation("eager")  # the form that the optimizer fuses
        path = Path(self._spec.work, f"{self._rival.name}.onnx")
        _export(model, masked_example(self._task, self._spec), path)
        optimized = optimize_model(
            str(path), "bert", model.config.num_attention_heads, model.config.hidden_size
        )
        print("Fused operators:", optimized.get_fused_operator_statistics())  # for the log
        optimized.save_model_to_file(str(path))
        if self._rival.precision == "int8":
            fused_types = {"DefaultTensorType": onnx.TensorProto.FLOAT}
            quantize_dynamic(path, path, per_channel=True, extra_options=fused_types)
        self._model = _Session(path, self._spec.threads)
        self._task.batch_size = BATCH_SIZE


def _export(model: Any, example: Inputs, path: Path) -> None:
    names = list(example)
    torch.onnx.export(
        LogitsModule(model, names).eval(),
        tuple(example.values()),
        path,
        input_names=names,
        output_names=["logits"],
        dynamic_axes={name: {0: "batch", 1: "length"} for name in names},
        opset_version=_OPSET,
        dynamo=False,
    )


class _Session:
    """An ONNX model that is called like one of transformers'."""

    def __init__(self, path: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def __call__(self, **inputs: torch.Tensor) -> SimpleNamespace:
        arrays = {each.name: inputs[each.name].cpu().numpy() for each in self._session.get_inputs()}
        (logits,) = self._session.run(["logits"], arrays)
        return SimpleNamespace(logits=torch.from_numpy(logits))
