"""Layers with weights. Weights and sums are float32; only products run in `precision`."""

from dataclasses import dataclass
from functools import partial

import keras
import numpy as np
from keras import ops

from tfbert._families.family import Architecture
from tfbert._models import Tensor
from tfbert._models.arithmetic import arithmetic

_LORA_SCALE = 2.0  # alpha over rank
ACTIVATIONS = {
    "gelu": lambda values: arithmetic().gelu(values),
    "gelu_tanh": partial(ops.gelu, approximate=True),
    "relu": ops.relu,
    "silu": ops.silu,
    "tanh": ops.tanh,
}


@dataclass(frozen=True)
class Types:
    product: str = "float32"
    kernel: str = "float32"  # a model that only predicts casts its kernels once


class BuiltLayer(keras.layers.Layer):
    """A layer that is whole once made, and whose weights have the weight table's names."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        self._convert_input_args = False
        self._allow_non_tensor_positional_args = True

    def build(self, *shapes: object) -> None:
        pass

    def weight(self, name: str, *shape: int, dtype: str = "float32") -> keras.Variable:
        return self.add_weight(shape, "zeros", dtype, autocast=False, name=f"{self.name}.{name}")


class Linear(BuiltLayer):
    """[T, in] to [T, out], float32.

    A kernel's gradient needs one operand transposed: the one that gives its first axis. So a
    kernel is stored narrow side first, which is [out, in] where the layer narrows (`transposed`).
    """

    def __init__(
        self,
        name: str,
        inputs: int,
        outputs: int,
        types: Types,
        settings: Architecture,
        transposed: bool = False,
    ) -> None:
        super().__init__(name)
        self.precision, self.transposed = types.product, transposed
        shape = (outputs, inputs) if transposed else (inputs, outputs)
        self.kernel = self.weight("kernel", *shape, dtype=types.kernel)
        is_biased = name.rpartition(".")[2] not in settings.unbiased
        self.bias = self.weight("bias", outputs) if is_biased else None
        self.sizes = inputs, outputs
        self.adapter: list[keras.Variable] = []

    def adapt(self, rank: int, rng: np.random.Generator) -> None:
        """Add LoRA's two factors. They start as peft's do, with a product of zero."""
        (inputs, outputs), bound = self.sizes, self.sizes[0] ** -0.5
        narrow = self.weight("lora.narrow.kernel", inputs, rank)
        narrow.assign(rng.uniform(-bound, bound, narrow.shape).astype(np.float32))
        self.adapter = [narrow, self.weight("lora.widen.kernel", rank, outputs)]

    def merge(self, arrays: dict[str, np.ndarray]) -> None:
        """Move the adapter's arrays into the kernel's."""
        if self.adapter:
            change = _LORA_SCALE * np.matmul(*(arrays.pop(f.name) for f in self.adapter))
            arrays[self.kernel.name] += change.T if self.transposed else change

    def call(self, inputs: Tensor) -> Tensor:
        inputs, product = ops.cast(inputs, self.precision), arithmetic().product
        outputs = product(inputs, ops.cast(self.kernel, self.precision), self.transposed)
        outputs = ops.cast(outputs, "float32")
        outputs = outputs if self.bias is None else outputs + self.bias
        if self.adapter:
            narrow, widen = (ops.cast(factor, self.precision) for factor in self.adapter)
            outputs += _LORA_SCALE * ops.cast(product(product(inputs, narrow), widen), "float32")
        return outputs


class Norm(BuiltLayer):
    def __init__(self, name: str, width: int, settings: Architecture) -> None:
        super().__init__(name)
        self.epsilon, self.centres = settings.norm_epsilon, not settings.decoder
        self.gamma = self.weight("gamma", width)
        self.beta = None if "norm" in settings.unbiased else self.weight("beta", width)

    def call(self, inputs: Tensor) -> Tensor:
        outputs = arithmetic().normalize(inputs, self.epsilon, self.centres) * self.gamma
        return outputs if self.beta is None else outputs + self.beta


class Table(BuiltLayer):
    """An embedding. As in PyTorch, the row `still` gets no gradient."""

    def __init__(self, name: str, rows: int, width: int, still: int | None = None) -> None:
        super().__init__(name)
        self.still = still
        self.table = self.weight("table", rows, width)

    def call(self, ids: Tensor) -> Tensor:
        rows = ops.take(self.table, ids, axis=0)
        if self.still is None:
            return rows
        return ops.where(ops.equal(ids, self.still)[:, None], ops.stop_gradient(rows), rows)
