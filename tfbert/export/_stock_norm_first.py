"""ModernBERT and T5 from Keras's own layers. Its attention layer has no positions of their kinds.

B rows, of Q queries and K keys; H heads of width E.
"""

import numpy as np

from tfbert._families.family import Architecture, Arrays
from tfbert._models import Tensor
from tfbert._models.attention import buckets, frequencies
from tfbert.export._stock_parts import Parts, activated, assign, dropped, layers, ops


class NormFirst(Parts):
    def __init__(self, settings: Architecture, arrays: Arrays) -> None:
        super().__init__(settings, arrays)
        self._tokens = layers.ReversibleEmbedding(
            settings.vocab_size, settings.width, name="embeddings_tokens"
        )
        self._tokens.build((None, None))
        assign(self._tokens, arrays, "embeddings.tokens")

    def encoded(self, inputs: dict[str, Tensor]) -> Tensor:
        settings, mask = self.settings, inputs["padding_mask"]
        positions, hidden = ops.cumsum(mask, axis=1) - 1, self._tokens(inputs["token_ids"])
        hidden = hidden if settings.decoder else self.norm("embeddings.norm", hidden)
        hidden = dropped(hidden, settings.embedding_dropout or settings.hidden_dropout)
        offsets, real = _offsets(positions), _real(mask)
        bias = self._bias("embeddings.relative", offsets, True) if settings.decoder else None
        for number in range(settings.num_layers):
            name, visible = f"block_{number}", real
            if settings.reaches and (reach := settings.reaches[number]) is not None:
                visible = ops.logical_and(real, ops.expand_dims(ops.abs(offsets) <= reach, 1))
            query, key, value = self._projected(f"{name}.attention", "qkv", hidden)
            if settings.rotary_bases:
                rates = frequencies(settings.rotary_bases[number], settings.head_width)
                angles = ops.expand_dims(ops.expand_dims(ops.cast(positions, "float32"), 2), 3)
                query, key = (_rotated(part, angles * rates) for part in (query, key))
                query *= settings.head_width**-0.5
            hidden += self._attended(f"{name}.attention", (query, key, value), visible, bias)
            hidden += self._fed(f"{name}.ffn", hidden)
        return dropped(self.norm("final.norm", hidden), settings.hidden_dropout)

    def decoded(self, inputs: dict[str, Tensor]) -> Tensor:
        settings, ids, memory = self.settings, inputs["decoder_token_ids"], self.encoded(inputs)
        assert settings.decoder
        hidden = dropped(self._tokens(ids), settings.hidden_dropout)
        offsets = _offsets(ops.cumsum(ids * 0 + 1, axis=1))
        bias, past = self._bias("targets.relative", offsets, False), ops.expand_dims(offsets < 1, 1)
        real = _real(inputs["padding_mask"])
        for name in (f"decoder_{number}" for number in range(settings.decoder.num_layers)):
            own = self._projected(f"{name}.attention", "qkv", hidden)
            hidden += self._attended(f"{name}.attention", own, past, bias)
            across = self._projected(f"{name}.cross", "query", hidden)
            across += self._in_heads(self.dense(f"{name}.cross.kv", memory))
            hidden += self._attended(f"{name}.cross", across, real, None)
            hidden += self._fed(f"{name}.ffn", hidden)
        hidden = dropped(self.norm("last.norm", hidden), settings.hidden_dropout)
        hidden *= settings.width**-0.5 if settings.decoder.scales_output else 1.0
        if settings.decoder.is_tied:
            return self._tokens(hidden, reverse=True)
        self.arrays["head.logits.kernel"] = self.arrays["head.logits.kernel"].T
        return self.dense("head.logits", hidden)

    def _bias(self, name: str, offsets: Tensor, both_ways: bool) -> Tensor:
        """[B, H, Q, K]. A fixed table marks each offset's bucket, so training keeps them shared."""
        decoder = self.settings.decoder
        assert decoder
        marks = np.eye(decoder.buckets, dtype=np.float32)[buckets(decoder, both_ways)]
        self.arrays[f"{name}.buckets.table"] = marks
        self.arrays[f"{name}.kernel"] = self.arrays.pop(f"{name}.bias")
        near = ops.clip(offsets, -decoder.distance, decoder.distance) + decoder.distance
        bias = self.dense(name, self.table(f"{name}.buckets", near, trainable=False))
        return ops.transpose(bias, (0, 3, 1, 2))

    def _projected(self, name: str, part: str, hidden: Tensor) -> tuple[Tensor, ...]:
        is_normed = f"{name}.norm.gamma" in self.arrays
        hidden = self.norm(f"{name}.norm", hidden) if is_normed else hidden
        return self._in_heads(self.dense(f"{name}.{part}", hidden))

    def _in_heads(self, values: Tensor) -> tuple[Tensor, ...]:
        """[B, Q, H, E] for each of the queries, keys and values that it holds."""
        heads, width = self.settings.num_heads, self.settings.head_width
        count = values.shape[-1] // (heads * width)
        values = layers.Reshape((-1, count * heads, width))(values)
        return tuple(ops.split(values, count, axis=2)) if count > 1 else (values,)

    def _attended(
        self, name: str, parts: tuple[Tensor, ...], visible: Tensor, bias: Tensor | None
    ) -> Tensor:
        settings, (query, key, value) = self.settings, parts
        scores = ops.einsum("bqhe,bkhe->bhqk", query, key)
        scores = ops.where(visible, scores if bias is None else scores + bias, -1e9)
        weights = dropped(ops.softmax(scores), settings.attention_dropout)
        context = ops.einsum("bhqk,bkhe->bqhe", weights, value)
        context = layers.Reshape((-1, settings.num_heads * settings.head_width))(context)
        return dropped(self.dense(f"{name}.out", context), settings.attention_output_dropout)

    def _fed(self, name: str, hidden: Tensor) -> Tensor:
        settings, inner = self.settings, self.dense(f"{name}.up", self.norm(f"{name}.norm", hidden))
        gate, values = ops.split(inner, 2, axis=2) if settings.gated else (inner, 1.0)
        inner = dropped(activated(gate, settings.activation) * values, settings.inner_dropout)
        return dropped(self.dense(f"{name}.down", inner), settings.hidden_dropout)


def _offsets(positions: Tensor) -> Tensor:
    return ops.expand_dims(positions, 1) - ops.expand_dims(positions, 2)


def _real(mask: Tensor) -> Tensor:
    return ops.expand_dims(ops.expand_dims(ops.not_equal(mask, 0), 1), 1)


def _rotated(values: Tensor, angles: Tensor) -> Tensor:
    (first, second), cos, sin = ops.split(values, 2, axis=3), ops.cos(angles), ops.sin(angles)
    return ops.concatenate([first * cos - second * sin, second * cos + first * sin], axis=3)
