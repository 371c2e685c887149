"""Layers with weights. Weights and sums are float32; only matrix multiplications are narrower."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

import keras
import numpy as np
from keras import ops

from tfbert._base.hardware import return_freed_memory
from tfbert._base.private_names import pass_arguments_as_they_are
from tfbert._families.architecture import Norm
from tfbert._families.weights import Arrays
from tfbert._kernels import calls
from tfbert._kernels.library import on_arrays
from tfbert._models import Tensor
from tfbert._models.kernels import current_kernels, float_type

_LARGE_ARRAY_BYTES = 1 << 23
_LORA_SCALE = 2.0  # alpha over rank
ACTIVATIONS = {
    "gelu": lambda values: current_kernels().gelu(values),
    "gelu_tanh": partial(ops.gelu, approximate=True),
    "linear": lambda values: values,
    "relu": ops.relu,
    "sigmoid": ops.sigmoid,
    "silu": ops.silu,
    "tanh": ops.tanh,
}


@dataclass(frozen=True)
class Dtypes:
    matmul: str = "float32"
    kernel: str = "float32"  # a model that only predicts casts its kernels once

    @property
    def packed_bits(self) -> int | None:
        """The width of the kernels' integers, if they are packed for tfbert's own kernels."""
        return {"int16": 16, "int8": 8}.get(self.kernel) if self.matmul == "int16" else None


FLOAT32 = Dtypes()

_starting_arrays: ContextVar[Arrays | None] = ContextVar("starting_arrays", default=None)


@contextmanager
def starting_from(arrays: Arrays) -> Iterator[None]:
    """Layers made in here take their weights out of `arrays`, so that none is held twice."""
    token = _starting_arrays.set(arrays)
    try:
        yield
    finally:
        _starting_arrays.reset(token)


class BuiltLayer(keras.layers.Layer):
    """A layer that is complete once made, and whose weights have the weight table's names."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        pass_arguments_as_they_are(self)

    def build(self, *shapes: object) -> None:
        pass

    def weight(self, name: str, *shape: int, dtype: str = "float32") -> keras.Variable:
        """Make a weight from its starting array, or of zeros outside `starting_from`."""
        name = f"{self.name}.{name}"
        arrays = _starting_arrays.get()

        def first_value(shape: tuple[int, ...], dtype: str) -> Tensor:
            if arrays is None:
                return ops.zeros(shape, dtype)
            if arrays[name].nbytes >= _LARGE_ARRAY_BYTES:
                return_freed_memory()  # that of the arrays before this one
            return np.ascontiguousarray(arrays.pop(name), dtype)

        return self.add_weight(shape, first_value, dtype, autocast=False, name=name)


class Linear(BuiltLayer):
    """[T, in] to [T, out], float32.

    A kernel's gradient needs one operand transposed: the one that gives its first axis. So a
    kernel is stored narrow side first, which is [out, in] where the layer narrows (`transposed`).
    """

    def __init__(
        self,
        name: str,
        input_width: int,
        output_width: int,
        dtypes: Dtypes,
        has_bias: bool,
        transposed: bool = False,
    ) -> None:
        super().__init__(name)
        self.input_width = input_width
        self.output_width = output_width
        self.precision = dtypes.matmul
        self.transposed = transposed
        shape = (output_width, input_width) if transposed else (input_width, output_width)
        self.packed_bits = dtypes.packed_bits
        self.scales = None
        if self.packed_bits:
            arrays = _starting_arrays.get()
            if arrays is not None:
                self.pack_kernel(arrays)
            packed = calls.packed_shape(input_width, output_width, self.packed_bits)
            self.kernel = self.weight("kernel", *packed, dtype="int32")
        else:
            self.kernel = self.weight("kernel", *shape, dtype=dtypes.kernel)
            if dtypes.kernel == "int8":
                self.scales = self.weight("scales", output_width)
        self.bias = self.weight("bias", output_width) if has_bias else None
        self.adapter: list[keras.Variable] = []

    def pack_kernel(self, arrays: Arrays) -> None:
        """Replace this layer's float kernel in `arrays` by the form that it holds."""
        if self.packed_bits:
            name = f"{self.name}.kernel"
            kernel = calls.Operand(np.asarray(arrays[name], np.float32), self.transposed)
            arrays[name] = on_arrays(calls.pack(kernel, self.packed_bits))["packed"]

    def add_adapter(self, rank: int, rng: np.random.Generator) -> None:
        """Add LoRA's two factors. As in peft, the second starts at zero."""
        bound = self.input_width**-0.5
        narrow = self.weight("lora.narrow.kernel", self.input_width, rank)
        narrow.assign(rng.uniform(-bound, bound, narrow.shape).astype(np.float32))
        widen = self.weight("lora.widen.kernel", rank, self.output_width)
        self.adapter = [narrow, widen]

    def merge_adapter(self, arrays: dict[str, np.ndarray]) -> None:
        """Move the adapter's arrays into the kernel's."""
        if not self.adapter:
            return
        narrow = arrays.pop(self.adapter[0].name)
        widen = arrays.pop(self.adapter[1].name)
        change = _LORA_SCALE * (narrow @ widen)
        kernel = arrays[self.kernel.name]  # which may be read-only
        arrays[self.kernel.name] = kernel + (change.T if self.transposed else change)

    def call(
        self, inputs: Tensor, columns: slice | None = None, through_gelu: bool = False
    ) -> Tensor:
        """With `columns`, compute only those outputs. The kernel must not be `transposed`.

        With `through_gelu`, GELU is applied to the inputs, which some kernels do on the way.
        """

        def chosen(weight: keras.Variable) -> Tensor:
            return weight if columns is None else weight[..., columns]

        kernels = current_kernels()
        if self.packed_bits:
            wanted = range(self.output_width)[columns or slice(None)]
            packed = calls.Packed(self.kernel, self.packed_bits, wanted)
            return kernels.packed_linear(inputs, packed, self.bias, through_gelu)
        kernel = chosen(self.kernel)
        bias = None if self.bias is None else chosen(self.bias)
        if self.scales is None and not self.adapter:
            return kernels.linear(
                inputs, kernel, bias, self.precision, self.transposed, through_gelu
            )
        if through_gelu:
            inputs = kernels.gelu(inputs)
        if self.scales is not None:
            outputs = kernels.int8_matmul(inputs, kernel, self.transposed) * chosen(self.scales)
            return outputs if bias is None else outputs + bias
        dtype = float_type(self.precision)
        narrow = kernels.matmul(ops.cast(inputs, dtype), ops.cast(self.adapter[0], dtype))
        change = kernels.matmul(narrow, ops.cast(chosen(self.adapter[1]), dtype))
        outputs = kernels.linear(inputs, kernel, bias, self.precision, self.transposed)
        return outputs + _LORA_SCALE * ops.cast(change, "float32")


class Normalization(BuiltLayer):
    def __init__(self, name: str, width: int, norm: Norm) -> None:
        super().__init__(name)
        self.epsilon = norm.epsilon
        self.subtracts_mean = norm.kind == "layer"
        self.gamma = self.weight("gamma", width)
        self.beta = self.weight("beta", width) if norm.has_bias else None

    def call(
        self, inputs: Tensor, change: Tensor | None = None, dropout: calls.Dropout | None = None
    ) -> Tensor:
        """Normalize `inputs + dropout(change)`."""
        layer = calls.NormWeights(self.gamma, self.beta, self.epsilon, self.subtracts_mean)
        return current_kernels().norm(inputs, layer, change, dropout)


class EmbeddingTable(BuiltLayer):
    """A look-up table. As in PyTorch, the row at `padding_index` gets no gradient."""

    def __init__(self, name: str, rows: int, width: int, padding_index: int | None = None) -> None:
        super().__init__(name)
        self.padding_index = padding_index
        self.table = self.weight("table", rows, width)

    def call(self, ids: Tensor) -> Tensor:
        rows = ops.take(self.table, ids, axis=0)
        if self.padding_index is None:
            return rows
        is_padding = ops.equal(ids, self.padding_index)[:, None]
        return ops.where(is_padding, ops.stop_gradient(rows), rows)
