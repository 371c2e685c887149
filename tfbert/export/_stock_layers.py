"""The classifier rebuilt from Keras's own layers, which load wherever Keras does."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tfbert._checkpoints.family import Arrays, Settings
from tfbert._engine import keras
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


def stock_model(settings: Settings, arrays: Arrays) -> keras.Model:
    with in_float32():
        inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in settings.inputs}
        return keras.Model(inputs, _Builder(settings, arrays).logits(inputs), name="classifier")


class _Builder:
    def __init__(self, settings: Settings, arrays: Arrays) -> None:
        self.settings, self.arrays = settings, arrays

    def logits(self, inputs: dict[str, Tensor]) -> Tensor:
        settings, mask = self.settings, inputs["padding_mask"]
        hidden = self._embeddings(inputs)
        visible = ops.expand_dims(ops.not_equal(mask, 0), 1)
        for number in range(settings.num_layers):
            hidden = self._block(f"block_{number}", hidden, visible)
        is_first = ops.cast(ops.equal(ops.cumsum(mask, axis=1) * mask, 1), "float32")
        pooled = layers.Dot(1, name="first_token")([is_first, hidden])
        pooled = _dropped(pooled, settings.head_input_dropout)
        pooled = self._dense("head.dense", pooled, settings.head_activation)
        return self._dense("head.logits", _dropped(pooled, settings.head_dropout))

    def _embeddings(self, inputs: dict[str, Tensor]) -> Tensor:
        settings, ids = self.settings, inputs["token_ids"]
        if settings.positions_follow_pad:
            counts = ops.cast(ops.not_equal(ids, settings.pad_id), "int32") * inputs["padding_mask"]
            positions = ops.cumsum(counts, axis=1) * counts + settings.pad_id
        else:
            positions = (ops.cumsum(inputs["padding_mask"], axis=1) - 1) * inputs["padding_mask"]
        parts = [self._table("tokens", ids), self._table("positions", positions)]
        if settings.num_segments:
            segments: Tensor = inputs.get("segment_ids", ids)
            is_read = settings.reads_segments and "segment_ids" in inputs
            parts.insert(1, self._table("segments", segments if is_read else segments * 0))
        hidden = _dropped(self._norm("embeddings.norm", *parts), settings.hidden_dropout)
        return self._dense("embeddings.project", hidden) if settings.embedding_width else hidden

    def _block(self, name: str, hidden: Tensor, visible: Tensor) -> Tensor:
        settings, heads = self.settings, self.settings.num_heads
        context = self._apply(
            f"{name}.attention",
            layers.MultiHeadAttention,
            {"num_heads": heads, "key_dim": settings.width // heads}
            | {"dropout": settings.attention_dropout},
            hidden,
            hidden,
            attention_mask=visible,
        )
        context = _dropped(context, settings.attention_output_dropout)
        hidden = self._norm(f"{name}.attention.norm", hidden, context)
        inner = self._dense(f"{name}.ffn.up", hidden, settings.activation)
        change = _dropped(self._dense(f"{name}.ffn.down", inner), settings.hidden_dropout)
        return self._norm(f"{name}.ffn.norm", hidden, change)

    def _table(self, kind: str, ids: Tensor) -> Tensor:
        rows, width = self.arrays[f"embeddings.{kind}.table"].shape
        config = {"input_dim": rows, "output_dim": width}
        return self._apply(f"embeddings.{kind}", layers.Embedding, config, ids)

    def _norm(self, name: str, *terms: Tensor) -> Tensor:
        config = {"epsilon": self.settings.norm_epsilon}
        return self._apply(name, layers.LayerNormalization, config, layers.Add()(list(terms)))

    def _dense(self, name: str, inputs: Tensor, activation: str | None = None) -> Tensor:
        is_named = activation != "gelu_tanh"  # which Keras has only as an operation
        config = {"units": len(self.arrays[f"{name}.bias"])}
        config |= {"activation": activation} if is_named else {}  # type: ignore[dict-item]
        outputs = self._apply(name, layers.Dense, config, inputs)
        return outputs if is_named else ops.gelu(outputs, approximate=True)

    def _apply(
        self, name: str, kind: type, config: dict, *inputs: Tensor, **more: Tensor
    ) -> Tensor:
        layer = kind(**config, name=name.removeprefix("head.").replace(".", "_"))
        outputs = layer(*inputs, **more)
        assign(layer, self.arrays, name)
        return outputs


def _dropped(values: Tensor, rate: float) -> Tensor:
    return layers.Dropout(rate)(values) if rate else values
