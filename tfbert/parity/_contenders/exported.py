"""What the baselines that run an export of PyTorch's model share."""

from typing import Any

import torch

from tfbert._contracts.reference import Inputs, Reference
from tfbert.parity._spec import Spec

BATCH_SIZE = 16  # on a CPU, small sorted batches pad least and stay in the caches


class LogitsModule(torch.nn.Module):
    """A model with positional inputs and one output, as the exporters need."""

    def __init__(self, model: Any, input_names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.input_names = input_names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.input_names, inputs, strict=True))).logits


def masked_example(task: Reference, spec: Spec) -> Inputs:
    """An exporter records one path through the code, which must be the one that masks padding."""
    example = task.collate(task.encode(spec.texts("train", [0, 1])))
    example["attention_mask"][0, -1] = 0
    return example
