"""Keras's own layers, given our weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tfbert._engine import keras
from tfbert._families.architecture import Architecture
from tfbert._families.weights import Arrays
from tfbert._models import Tensor

layers = keras.layers
ops = keras.ops


@contextmanager
def in_float32() -> Iterator[None]:
    """Make layers in float32, whatever dtype policy the user's program has set."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def assign(layer: keras.Layer, arrays: Arrays, name: str) -> None:
    """Give a built stock layer the weights of our layer `name`."""
    if isinstance(layer, layers.MultiHeadAttention):
        qkv = (np.split(arrays[f"{name}.qkv.{part}"], 3, -1) for part in ("kernel", "bias"))
        values = [value for pair in zip(*qkv, strict=True) for value in pair]
        values += [arrays[f"{name}.out.kernel"], arrays[f"{name}.out.bias"]]
    else:
        keys = (f"{name}.{part}" for part in ("table", "gamma", "beta", "kernel", "bias"))
        values = [arrays[key] for key in keys if key in arrays]
    if name.endswith(".down"):
        values[0] = values[0].T
    for weight, value in zip(layer.weights, values, strict=True):
        weight.assign(np.ascontiguousarray(value.reshape(weight.shape)))


def dropped(values: Tensor, rate: float | None) -> Tensor:
    return layers.Dropout(rate)(values) if rate else values


def activated(values: Tensor, activation: str) -> Tensor:
    if activation == "gelu_tanh":  # which Keras has only as an operation
        return ops.gelu(values, approximate=True)
    return layers.Activation(activation)(values)


class StockLayers:
    """Applies a stock layer for each of our layers, by its name."""

    def __init__(self, architecture: Architecture, arrays: Arrays) -> None:
        self.architecture = architecture
        self.arrays = arrays
        self._made: dict[str, keras.Layer] = {}

    def table(self, name: str, ids: Tensor, trainable: bool = True) -> Tensor:
        rows, width = self.arrays[f"{name}.table"].shape
        config = {"input_dim": rows, "output_dim": width, "trainable": trainable}
        return self.apply(name, layers.Embedding, config, ids)

    def norm(self, name: str, inputs: Tensor) -> Tensor:
        norm = self.architecture.norm
        if norm.kind == "rms":
            return self.apply(name, layers.RMSNormalization, {"epsilon": norm.epsilon}, inputs)
        config = {"epsilon": norm.epsilon, "center": norm.has_bias}
        return self.apply(name, layers.LayerNormalization, config, inputs)

    def dense(self, name: str, inputs: Tensor) -> Tensor:
        rows, columns = self.arrays[f"{name}.kernel"].shape
        units = rows if name.endswith(".down") else columns  # that kernel is kept as [out, in]
        config = {"units": units, "use_bias": f"{name}.bias" in self.arrays}
        return self.apply(name, layers.Dense, config, inputs)

    def apply(self, name: str, kind: type, config: dict, *inputs: Tensor, **more: Tensor) -> Tensor:
        if name in self._made:
            return self._made[name](*inputs, **more)
        layer = kind(**config, name=name.removeprefix("head.").replace(".", "_"))
        outputs = layer(*inputs, **more)
        assign(layer, self.arrays, name)
        self._made[name] = layer
        return outputs
