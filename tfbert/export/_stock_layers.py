"""The model rebuilt from Keras's own layers, which load wherever Keras does."""

from tfbert._engine import keras
from tfbert._families.family import Architecture, Arrays
from tfbert._models import Tensor
from tfbert.export._stock_norm_first import NormFirst
from tfbert.export._stock_parts import Parts, dropped, in_float32, layers, ops


def stock_model(settings: Architecture, arrays: Arrays, head: str) -> keras.Model:
    with in_float32():
        inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in settings.inputs}
        if settings.decoder:
            return keras.Model(inputs, NormFirst(settings, arrays).decoded(inputs), name="t5")
        parts = (NormFirst if settings.norm_first else _NormLast)(settings, arrays)
        logits = _head(parts, parts.encoded(inputs), inputs["padding_mask"], head)
        return keras.Model(inputs, logits, name="classifier")


def _head(parts: Parts, hidden: Tensor, mask: Tensor, kind: str) -> Tensor:
    settings, rate = parts.settings, parts.settings.head_dropout
    if kind == "text" and settings.pools_mean:
        shares = ops.cast(mask, "float32")
        hidden = layers.Dot(1, name="mean")([shares / ops.sum(shares, 1, keepdims=True), hidden])
    elif kind == "text":
        is_first = ops.cast(ops.equal(ops.cumsum(mask, axis=1) * mask, 1), "float32")
        hidden = layers.Dot(1, name="first_token")([is_first, hidden])
    elif settings.token_head_dropout is not None:
        rate = settings.token_head_dropout
    if "head.dense.kernel" in parts.arrays:
        hidden = dropped(hidden, settings.head_input_dropout)
        hidden = parts.dense("head.dense", hidden, settings.head_activation)
    hidden = parts.norm("head.norm", hidden) if settings.norm_first else hidden
    return parts.dense("head.logits", dropped(hidden, rate))


class _NormLast(Parts):
    """BERT and its kin."""

    def encoded(self, inputs: dict[str, Tensor]) -> Tensor:
        hidden = self._embeddings(inputs)
        visible = ops.expand_dims(ops.not_equal(inputs["padding_mask"], 0), 1)
        for number in range(self.settings.num_layers):
            hidden = self._block(f"block_{number}", hidden, visible)
        return hidden

    def _embeddings(self, inputs: dict[str, Tensor]) -> Tensor:
        settings, ids = self.settings, inputs["token_ids"]
        if settings.positions_follow_pad:
            counts = ops.cast(ops.not_equal(ids, settings.pad_id), "int32") * inputs["padding_mask"]
            positions = ops.cumsum(counts, axis=1) * counts + settings.pad_id
        else:
            positions = (ops.cumsum(inputs["padding_mask"], axis=1) - 1) * inputs["padding_mask"]
        terms = [self.table("embeddings.tokens", ids)]
        if settings.num_segments:
            segments: Tensor = inputs.get("segment_ids", ids)
            is_read = settings.reads_segments and "segment_ids" in inputs
            terms.append(self.table("embeddings.segments", segments if is_read else segments * 0))
        terms.append(self.table("embeddings.positions", positions))
        hidden = dropped(self.norm("embeddings.norm", *terms), settings.hidden_dropout)
        return self.dense("embeddings.project", hidden) if settings.embedding_width else hidden

    def _block(self, name: str, hidden: Tensor, visible: Tensor) -> Tensor:
        settings = self.settings
        config = {"num_heads": settings.num_heads, "key_dim": settings.head_width}
        context = self.apply(
            f"{name}.attention",
            layers.MultiHeadAttention,
            config | {"dropout": settings.attention_dropout},
            hidden,
            hidden,
            attention_mask=visible,
        )
        context = dropped(context, settings.attention_output_dropout)
        hidden = self.norm(f"{name}.attention.norm", hidden, context)
        inner = self.dense(f"{name}.ffn.up", hidden, settings.activation)
        change = dropped(self.dense(f"{name}.ffn.down", inner), settings.hidden_dropout)
        return self.norm(f"{name}.ffn.norm", hidden, change)
