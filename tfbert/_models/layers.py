"""Layers with weights. Weights and sums are float32; only products run in `precision`."""

from functools import partial

import keras
from keras import ops

from tfbert._models import Tensor
from tfbert._models.arithmetic import arithmetic

ACTIVATIONS = {
    "gelu": lambda values: arithmetic().gelu(values),
    "gelu_tanh": partial(ops.gelu, approximate=True),
    "relu": ops.relu,
    "silu": ops.silu,
    "tanh": ops.tanh,
}


class Part(keras.layers.Layer):
    """A layer that is whole once made, and whose weights have the weight table's names."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        self._convert_input_args = False
        self._allow_non_tensor_positional_args = True

    def build(self, *shapes: object) -> None:
        pass

    def weight(self, name: str, *shape: int, dtype: str = "float32") -> keras.Variable:
        return self.add_weight(shape, "zeros", dtype, autocast=False, name=f"{self.name}.{name}")


class Linear(Part):
    """[T, in] to [T, out], float32.

    A kernel's gradient needs one operand transposed: the one that gives its first axis. So a
    kernel is stored narrow side first, which is [out, in] where the layer narrows (`transposed`).
    """

    def __init__(
        self,
        name: str,
        inputs: int,
        outputs: int,
        precision: str,
        stored: str,
        transposed: bool = False,
    ) -> None:
        super().__init__(name)
        self.precision, self.transposed = precision, transposed
        shape = (outputs, inputs) if transposed else (inputs, outputs)
        self.kernel = self.weight("kernel", *shape, dtype=stored)
        self.bias = self.weight("bias", outputs)

    def call(self, inputs: Tensor) -> Tensor:
        operands = ops.cast(inputs, self.precision), ops.cast(self.kernel, self.precision)
        return ops.cast(arithmetic().product(*operands, self.transposed), "float32") + self.bias


class Norm(Part):
    def __init__(self, name: str, width: int, epsilon: float) -> None:
        super().__init__(name)
        self.epsilon = epsilon
        self.gamma, self.beta = self.weight("gamma", width), self.weight("beta", width)

    def call(self, inputs: Tensor) -> Tensor:
        return arithmetic().normalize(inputs, self.epsilon) * self.gamma + self.beta


class Table(Part):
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
