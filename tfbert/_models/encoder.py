"""One encoder for every family, on a flat token axis.

T tokens, D width, B example slots; attention sees groups of R rows of Q = K tokens, with H heads
of width E.
"""

from dataclasses import dataclass

import numpy as np
from keras import ops

from tfbert._checkpoints.family import Settings
from tfbert._data.batch import Batch
from tfbert._models import Tensor
from tfbert._models.arithmetic import arithmetic
from tfbert._models.dropout import drop_features, kept_links
from tfbert._models.layers import ACTIVATIONS, Linear, Norm, Part, Table


@dataclass(frozen=True)
class Types:
    product: str = "float32"
    kernel: str = "float32"  # a model that only predicts casts its kernels once


class Embeddings(Part):
    """With a `vocabulary` of rising token ids, the table holds only their rows."""

    def __init__(self, settings: Settings, vocabulary: np.ndarray | None) -> None:
        super().__init__("embeddings")
        self.settings, pad = settings, settings.pad_id
        width = settings.embedding_width or settings.width
        self.rows, count, still = None, settings.vocab_size, pad
        if vocabulary is not None:
            self.rows = np.zeros(settings.vocab_size, np.int32)
            self.rows[vocabulary] = np.arange(count := len(vocabulary))
            still = int(self.rows[pad]) if pad in vocabulary else None
        self.tokens = Table("embeddings.tokens", count, width, still)
        still = pad if settings.positions_follow_pad else None
        self.positions = Table("embeddings.positions", settings.num_positions, width, still)
        if settings.num_segments:
            self.segments = Table("embeddings.segments", settings.num_segments, width)
        self.norm = Norm("embeddings.norm", width, settings.norm_epsilon)
        if settings.embedding_width:
            self.project = Linear("embeddings.project", width, settings.width, "float32", "float32")

    def call(self, batch: Batch, keys: Tensor | None) -> Tensor:
        ids = batch.token_ids if self.rows is None else ops.take(self.rows, batch.token_ids)
        hidden = self.tokens(ids)
        if self.settings.num_segments > 1 and self.settings.reads_segments:
            hidden += self.segments(batch.segment_ids)
        elif self.settings.num_segments:  # LiteRT folds a look-up of zeros to an empty tensor
            hidden += self.segments.table[0]
        hidden = self.norm(hidden + self.positions(self._positions(batch)))
        hidden = drop_features(hidden, keys, self.settings.hidden_dropout, self.name)
        return self.project(hidden) if self.settings.embedding_width else hidden

    def _positions(self, batch: Batch) -> Tensor:
        if not self.settings.positions_follow_pad:
            return batch.positions
        # RoBERTa does not count a pad token, even one that is spelled out in the text.
        counts = ops.cast(ops.not_equal(batch.token_ids, self.settings.pad_id), "int32")
        totals = ops.cumsum(counts)
        firsts = ops.arange(ops.shape(counts)[0], dtype="int32") - batch.positions
        return (totals - ops.take(totals - counts, firsts)) * counts + self.settings.pad_id


class Block(Part):
    def __init__(self, name: str, settings: Settings, types: Types) -> None:
        super().__init__(name)
        self.settings, self.precision = settings, types.product
        width, ffn, kinds = settings.width, settings.ffn_width, (types.product, types.kernel)
        self.qkv = Linear(f"{name}.attention.qkv", width, 3 * width, *kinds)
        self.out = Linear(f"{name}.attention.out", width, width, *kinds)
        self.attention_norm = Norm(f"{name}.attention.norm", width, settings.norm_epsilon)
        self.up = Linear(f"{name}.ffn.up", width, ffn, *kinds)
        self.down = Linear(f"{name}.ffn.down", ffn, width, *kinds, transposed=True)
        self.ffn_norm = Norm(f"{name}.ffn.norm", width, settings.norm_epsilon)

    @property
    def linears(self) -> tuple[Linear, ...]:
        return self.qkv, self.out, self.up, self.down

    def call(self, hidden: Tensor, batch: Batch, keys: Tensor | None, firsts_only: bool) -> Tensor:
        """[T, D] to [T, D], or to [B, D] for each example's first token alone."""
        settings = self.settings
        context = self._attend(ops.cast(self.qkv(hidden), self.precision), batch, keys)
        if firsts_only:
            hidden, context = (ops.take(x, batch.starts, axis=0) for x in (hidden, context))
            keys = None if keys is None else ops.take(keys, batch.starts)
        rate = settings.attention_output_dropout
        hidden = self.attention_norm(
            hidden + drop_features(self.out(context), keys, rate, self.out.name)
        )
        change = self.down(ACTIVATIONS[settings.activation](self.up(hidden)))
        return self.ffn_norm(
            hidden + drop_features(change, keys, settings.hidden_dropout, self.down.name)
        )

    def _attend(self, qkv: Tensor, batch: Batch, keys: Tensor | None) -> Tensor:
        contexts, start = [], 0
        for owners in batch.owners:
            rows, width = ops.shape(owners)
            span = slice(start, start := start + rows * width)
            group_keys = None if keys is None else ops.reshape(keys[span], (rows, width))
            contexts.append(self._attend_in_rows(qkv[span], owners, group_keys))
        return ops.concatenate(contexts)

    def _attend_in_rows(self, qkv: Tensor, owners: Tensor, keys: Tensor | None) -> Tensor:
        heads, rate, math = self.settings.num_heads, self.settings.attention_dropout, arithmetic()
        head_width = self.settings.width // heads
        qkv = ops.reshape(qkv, (*ops.shape(owners), 3, heads, head_width))
        query, key, value = ops.unstack(ops.transpose(qkv, (2, 0, 3, 1, 4)), 3)  # [R, H, Q, E]
        scores = math.product(query * head_width**-0.5, key, True)
        weights = math.softmax(ops.cast(scores, "float32"), ops.expand_dims(visible(owners), 1))
        if keys is not None and rate:
            kept = kept_links(keys, heads, rate, self.name)
            weights = ops.where(kept, weights * (1 / (1 - rate)), 0.0)
        context = math.product(ops.cast(weights, self.precision), value)
        return ops.reshape(ops.transpose(context, (0, 2, 1, 3)), (-1, self.settings.width))


def visible(owners: Tensor) -> Tensor:
    """[R, Q, K]: a token sees its own example. Padding sees padding, so no row is empty."""
    # LiteRT cannot convert `owners[:, None]`.
    return ops.equal(ops.expand_dims(owners, 2), ops.expand_dims(owners, 1))


class Encoder(Part):
    def __init__(self, settings: Settings, types: Types, vocabulary: np.ndarray | None) -> None:
        super().__init__("encoder")
        self.embeddings = Embeddings(settings, vocabulary)
        self.blocks = [Block(f"block_{i}", settings, types) for i in range(settings.num_layers)]

    def call(self, batch: Batch, keys: Tensor | None, firsts_only: bool) -> list[Tensor]:
        """The embeddings, then each block's output. `firsts_only` applies to the last block."""
        states = [self.embeddings(batch, keys)]
        for block in self.blocks:
            states.append(block(states[-1], batch, keys, firsts_only and block is self.blocks[-1]))
        return states
