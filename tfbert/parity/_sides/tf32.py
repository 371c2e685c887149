"""Makes a PyTorch model's dense layers round as a GPU's TF32 does, on any device."""

from functools import partial
from typing import Any

import torch

_DROPPED_BITS = 13  # of float32's 23, which leaves 10


def rounded(values: torch.Tensor) -> torch.Tensor:
    bits = values.contiguous().view(torch.int32)
    half = 1 << (_DROPPED_BITS - 1)
    return ((bits + half) >> _DROPPED_BITS << _DROPPED_BITS).view(torch.float32)


class _Matmul(torch.autograd.Function):
    """`inputs @ weight.T`. The gradients' two multiplications round their operands too."""

    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        inputs, weight = rounded(inputs), rounded(weight)
        context.save_for_backward(inputs, weight)
        return inputs @ weight.T

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        inputs, weight = context.saved_tensors
        upstream = rounded(upstream)
        of_weight = upstream.reshape(-1, len(weight)).T @ inputs.reshape(-1, weight.shape[1])
        return upstream @ weight, of_weight


def round_like_tf32(model: Any) -> None:
    def forward(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
        outputs = _Matmul.apply(inputs, layer.weight)
        return outputs.clone() if layer.bias is None else outputs + layer.bias

    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.forward = partial(forward, layer)
