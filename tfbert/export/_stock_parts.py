"""Keras's own layers, given our weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tfbert._engine import keras
from tfbert._families.family import Architecture, Arrays
from tfbert._models import Tensor

layers, ops = keras.layers, keras.ops


@contextmanager
def in_float32() -> Iterator[None]:
    """Whatever policy the user's program has set."""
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


class Parts:
    def __init__(self, settings: Architecture, arrays: Arrays) -> None:
        self.settings, self.arrays = settings, arrays

    def table(self, name: str, ids: Tensor, trainable: bool = True) -> Tensor:
        rows, width = self.arrays[f"{name}.table"].shape
        config = {"input_dim": rows, "output_dim": width, "trainable": trainable}
        return self.apply(name, layers.Embedding, config, ids)

    def norm(self, name: str, *terms: Tensor) -> Tensor:
        config, kind = {"epsilon": self.settings.norm_epsilon}, layers.RMSNormalization
        if not self.settings.decoder:
            config["center"], kind = f"{name}.beta" in self.arrays, layers.LayerNormalization
        total = layers.Add()(list(terms)) if terms[1:] else terms[0]
        return self.apply(name, kind, config, total)

    def dense(self, name: str, inputs: Tensor, activation: str | None = None) -> Tensor:
        units = self.arrays[f"{name}.kernel"].shape[not name.endswith(".down")]
        config = {"units": units, "use_bias": f"{name}.bias" in self.arrays}
        outputs = self.apply(name, layers.Dense, config, inputs)
        return activated(outputs, activation) if activation else outputs

    def apply(self, name: str, kind: type, config: dict, *inputs: Tensor, **more: Tensor) -> Tensor:
        layer = kind(**config, name=name.removeprefix("head.").replace(".", "_"))
        outputs = layer(*inputs, **more)
        assign(layer, self.arrays, name)
        return outputs
