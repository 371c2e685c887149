"""What the baselines that run an export of PyTorch's model share."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from tfbert._contracts.reference import Inputs
from tfbert.parity._sides.pytorch import TorchSide
from tfbert.parity._sides.torch_training import load_model

_BATCH_SIZE = 16  # on a CPU, small sorted batches pad least and stay in the caches

ComputeLogits = Callable[[dict[str, np.ndarray]], np.ndarray]  # from transformers' inputs


class LogitsModule(torch.nn.Module):
    """A model with positional inputs and one output, as the exporters need."""

    def __init__(self, model: Any, input_names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.input_names = input_names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.input_names, inputs, strict=True))).logits


class ExportedSide(TorchSide):
    """It tokenizes, sorts and pads as the tuned PyTorch does, and only predicts."""

    def start_predicting(self, head: str) -> None:
        example = self._task.collate(self._task.encode(self._spec.texts("train", [0, 1])))
        # An exporter records one path through the code, which must be the one that masks padding.
        example["attention_mask"][0, -1] = 0
        module = LogitsModule(load_model(self._spec, head), list(example)).eval()
        compute_logits = self._export(module, example)

        def like_transformers(**inputs: torch.Tensor) -> SimpleNamespace:
            arrays = {name: tensor.cpu().numpy() for name, tensor in inputs.items()}
            return SimpleNamespace(logits=torch.from_numpy(compute_logits(arrays)))

        self._model = like_transformers
        self._task.batch_size = _BATCH_SIZE

    def _export(self, module: LogitsModule, example: Inputs) -> ComputeLogits:
        raise NotImplementedError
