"""transformers' model, converted from PyTorch and run by OpenVINO at its default precision."""

import sys
from types import SimpleNamespace
from typing import Any

import torch

from tfbert.parity._contenders import pytorch
from tfbert.parity._contenders.exported import BATCH_SIZE, LogitsModule, masked_example
from tfbert.parity._contenders.torch_training import load_model


class Contender(pytorch.Contender):
    """It tokenizes, sorts and pads as the tuned PyTorch does, and only predicts."""

    def start_predicting(self, head: str) -> None:
        # Importing OpenVINO would report that to its makers.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        example = masked_example(self._task, self._spec)
        model = LogitsModule(load_model(self._spec, head), list(example)).eval()
        converted = openvino.convert_model(model, example_input=tuple(example.values()))
        settings = {"INFERENCE_NUM_THREADS": self._spec.threads}
        compiled = openvino.compile_model(converted, "CPU", settings)
        self._model = _Request(compiled, list(example))
        self._task.batch_size = BATCH_SIZE


class _Request:
    """A compiled model that is called like one of transformers'."""

    def __init__(self, compiled: Any, input_names: list[str]) -> None:
        self._compiled = compiled
        self._input_names = input_names

    def __call__(self, **inputs: torch.Tensor) -> SimpleNamespace:
        outputs = self._compiled([inputs[name].cpu().numpy() for name in self._input_names])
        return SimpleNamespace(logits=torch.from_numpy(outputs[0]))
