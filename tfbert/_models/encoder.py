"""One encoder for every family, on a flat axis of T tokens of width D, in B slots."""

from collections.abc import Callable
from functools import partial
from itertools import zip_longest

import numpy as np
from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._families.family import Architecture
from tfbert._models import Tensor
from tfbert._models.attention import attend, in_rows, offsets, relative_bias, rotated
from tfbert._models.dropout import drop_features
from tfbert._models.layers import ACTIVATIONS, BuiltLayer, Linear, Norm, Table, Types
from tfbert._models.network import Stages, State, follow


class Relative(BuiltLayer):
    """T5's positions: a bias on attention, which all the layers of a stack share."""

    def __init__(self, name: str, settings: Architecture, both_ways: bool) -> None:
        super().__init__(name)
        assert settings.decoder
        self.decoder, self.both_ways = settings.decoder, both_ways
        self.bias = self.weight("bias", settings.decoder.buckets, settings.num_heads)

    def at(self, offsets: Tensor) -> Tensor:
        return relative_bias(self.bias, offsets, self.decoder, self.both_ways)

    def call(self, groups: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(
            ops.transpose(self.at(offsets(sequence_ids)), (2, 0, 1)) for sequence_ids in groups
        )


class Embeddings(BuiltLayer):
    """With a `vocabulary` of rising token ids, the table holds only their rows."""

    def __init__(self, settings: Architecture, vocabulary: np.ndarray | None) -> None:
        super().__init__("embeddings")
        self.settings, pad = settings, settings.pad_id
        width = settings.embedding_width or settings.width
        self.rows, count, still = None, settings.vocab_size, pad
        if vocabulary is not None:
            self.rows = np.zeros(settings.vocab_size, np.int32)
            self.rows[vocabulary] = np.arange(count := len(vocabulary))
            still = int(self.rows[pad]) if pad in vocabulary else None
        self.tokens = Table("embeddings.tokens", count, width, still)
        self.positions = self.norm = self.relative = None
        if settings.decoder:
            self.relative = Relative("embeddings.relative", settings, both_ways=True)
            return
        if not settings.rotary_bases:
            still = pad if settings.positions_follow_pad else None
            self.positions = Table("embeddings.positions", settings.num_positions, width, still)
        if settings.num_segments:
            self.segments = Table("embeddings.segments", settings.num_segments, width)
        self.norm = Norm("embeddings.norm", width, settings)
        if settings.embedding_width:
            self.project = Linear("embeddings.project", width, settings.width, Types(), settings)

    def call(self, batch: Batch, keys: Tensor | None) -> State:
        settings, rate = self.settings, self.settings.embedding_dropout
        ids = batch.token_ids if self.rows is None else ops.take(self.rows, batch.token_ids)
        hidden = self.tokens(ids)
        if settings.num_segments > 1 and settings.reads_segments:
            hidden += self.segments(batch.segment_ids)
        elif settings.num_segments:  # LiteRT folds a look-up of zeros to an empty tensor
            hidden += self.segments.table[0]
        if self.positions:
            hidden += self.positions(self._positions(batch))
        hidden = self.norm(hidden) if self.norm else hidden
        rate = settings.hidden_dropout if rate is None else rate
        hidden = drop_features(hidden, keys, rate, self.name)
        hidden = self.project(hidden) if settings.embedding_width else hidden
        return State(hidden, self.relative(batch.sequence_ids) if self.relative else ())

    def _positions(self, batch: Batch) -> Tensor:
        if not self.settings.positions_follow_pad:
            return batch.positions
        # RoBERTa does not count a pad token, even one that is spelled out in the text.
        counts = ops.cast(ops.not_equal(batch.token_ids, self.settings.pad_id), "int32")
        totals = ops.cumsum(counts)
        firsts = ops.arange(ops.shape(counts)[0], dtype="int32") - batch.positions
        return (totals - ops.take(totals - counts, firsts)) * counts + self.settings.pad_id


class Block(BuiltLayer):
    def __init__(
        self, number: int, settings: Architecture, types: Types, stack: str = "block"
    ) -> None:
        super().__init__(name := f"{stack}_{number}")
        self.settings, self.precision = settings, types.product
        self.base = settings.rotary_bases[number] if settings.rotary_bases else None
        self.reach = settings.reaches[number] if settings.reaches else None
        width, ffn, inner = (
            settings.width,
            settings.ffn_width,
            settings.num_heads * settings.head_width,
        )
        self.qkv = Linear(f"{name}.attention.qkv", width, 3 * inner, types, settings)
        self.out = Linear(f"{name}.attention.out", inner, width, types, settings)
        self.attention_norm: Callable[[Tensor], Tensor] = ops.convert_to_tensor
        if number or settings.decoder or not settings.norm_first:  # or the embeddings' serves
            self.attention_norm = Norm(f"{name}.attention.norm", width, settings)
        self.up = Linear(f"{name}.ffn.up", width, ffn * (1 + settings.gated), types, settings)
        self.down = Linear(f"{name}.ffn.down", ffn, width, types, settings, transposed=True)
        self.ffn_norm = Norm(f"{name}.ffn.norm", width, settings)

    def call(self, state: State, batch: Batch, keys: Tensor | None, cls_only: bool) -> State:
        """[T, D] to [T, D], or to [B, D] for each slot's first token alone."""
        settings, hidden = self.settings, state.hidden
        qkv = self.qkv(self.attention_norm(hidden) if settings.norm_first else hidden)
        qkv = rotated(qkv, batch.positions, self.base, settings) if self.base else qkv
        contexts, groups = (
            [],
            in_rows(ops.cast(qkv, self.precision), batch.sequence_ids, keys, settings),
        )
        for rows, bias in zip_longest(groups, state.biases):
            near = None if self.reach is None else ops.abs(offsets(rows.sequence_ids)) <= self.reach
            contexts.append(attend(rows, rows, near, bias, settings, self.name))
        context = ops.concatenate(contexts)
        if cls_only:
            hidden, context = (ops.take(x, batch.starts, axis=0) for x in (hidden, context))
            keys = None if keys is None else ops.take(keys, batch.starts)
        rate = settings.attention_output_dropout
        hidden += drop_features(self.out(context), keys, rate, self.out.name)
        hidden = hidden if settings.norm_first else self.attention_norm(hidden)
        return state._replace(hidden=self.feed_forward(hidden, keys))

    def feed_forward(self, hidden: Tensor, keys: Tensor | None) -> Tensor:
        settings, activation = self.settings, ACTIVATIONS[self.settings.activation]
        inner = self.up(self.ffn_norm(hidden) if settings.norm_first else hidden)
        if settings.gated:
            gate, values = ops.split(inner, 2, axis=1)
            inner = activation(gate) * values
        else:
            inner = activation(inner)
        change = self.down(drop_features(inner, keys, settings.inner_dropout, self.up.name))
        hidden += drop_features(change, keys, settings.hidden_dropout, self.down.name)
        return hidden if settings.norm_first else self.ffn_norm(hidden)


class Encoder(BuiltLayer):
    def __init__(self, settings: Architecture, types: Types, vocabulary: np.ndarray | None) -> None:
        super().__init__("encoder")
        self.embeddings, self.rate = Embeddings(settings, vocabulary), settings.hidden_dropout
        self.blocks = [Block(i, settings, types) for i in range(settings.num_layers)]
        self.norm = Norm("final.norm", settings.width, settings) if settings.norm_first else None

    def stages(self, batch: Batch, keys: Tensor | None, cls_only: bool) -> Stages:
        """`firsts_only` applies to the last block."""
        stages: Stages = {"embeddings": lambda _: self.embeddings(batch, keys)}
        for block in self.blocks:
            is_cut = cls_only and block is self.blocks[-1]
            stages[block.name] = partial(block.call, batch=batch, keys=keys, cls_only=is_cut)
        if norm := self.norm:
            stages["final"] = lambda s: State(
                drop_features(norm(s.hidden), keys, self.rate, "final")
            )
        return stages

    def call(self, batch: Batch, keys: Tensor | None, cls_only: bool) -> list[Tensor]:
        """The embeddings, then each block's output."""
        return follow(self.stages(batch, keys, cls_only) | {"head": lambda state: state}).states
