"""T5: the encoder, and a decoder that is shown the right target so far."""

from functools import partial

import numpy as np
from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._data.batching.targets import TargetSide
from tfbert._families.family import Architecture, Arrays, Decoder
from tfbert._models import Tensor
from tfbert._models.arithmetic import arithmetic
from tfbert._models.attention import attend, in_rows, offsets
from tfbert._models.dropout import drop_features, target_keys
from tfbert._models.encoder import Block, Encoder, Relative
from tfbert._models.layers import Linear, Norm, Types
from tfbert._models.network import Network, Stages, State

_LOGITS, _TOKENS = "head.logits.kernel", "embeddings.tokens.table"


class DecoderBlock(Block):
    def __init__(self, number: int, settings: Architecture, types: Types) -> None:
        super().__init__(number, settings, types, "decoder")
        name, width, inner = f"{self.name}.cross", settings.width, self.out.sizes[0]
        self.cross_norm = Norm(f"{name}.norm", width, settings)
        self.query = Linear(f"{name}.query", width, inner, types, settings)
        self.kv = Linear(f"{name}.kv", width, 2 * inner, types, settings)
        self.cross_out = Linear(f"{name}.out", inner, width, types, settings)

    def decode(self, state: State, batch: Batch, keys: Tensor | None, own: Tensor | None) -> State:
        """`keys` are the sources', and `own` the targets'."""
        settings, side, hidden, math = self.settings, batch.target, state.hidden, arithmetic()
        row_keys = None if own is None else ops.take(own, ops.maximum(side.tokens, 0))

        def rows(values: Tensor) -> list:
            values = math.moved(ops.cast(values, self.precision), side.tokens, side.places)
            return list(in_rows(values, side.sequence_ids, row_keys, settings))

        def change(contexts: list[Tensor], out: Linear) -> Tensor:
            flat = math.moved(ops.concatenate(contexts), side.places, side.tokens)
            return drop_features(out(flat), own, settings.attention_output_dropout, out.name)

        groups = zip(rows(self.qkv(self.attention_norm(hidden))), state.biases, strict=True)
        contexts = [
            attend(group, group, offsets(group.sequence_ids) <= 0, bias, settings, self.name)
            for group, bias in groups
        ]
        hidden += change(contexts, self.out)
        memory = ops.cast(self.kv(state.memory), self.precision)
        sources = in_rows(memory, batch.sequence_ids, keys, settings)
        contexts = [
            attend(asking, asked, None, None, settings, self.kv.name)
            for asking, asked in zip(
                rows(self.query(self.cross_norm(hidden))), sources, strict=True
            )
        ]
        hidden += change(contexts, self.cross_out)
        return state._replace(hidden=self.feed_forward(hidden, own))


class EncoderDecoder(Network):
    kind = "target"

    def __init__(self, settings: Architecture, types: Types) -> None:
        super().__init__("encoder_decoder")
        assert settings.decoder
        self.settings, self.outputs, self.precision = settings, settings.vocab_size, types.product
        self.decoder: Decoder = settings.decoder
        self.encoder = Encoder(settings, types, None)
        self.relative = Relative("targets.relative", settings, both_ways=False)
        self.blocks = [DecoderBlock(i, settings, types) for i in range(self.decoder.num_layers)]
        self.norm, self.logits = Norm("last.norm", settings.width, settings), None
        # A model that only predicts keeps a cast copy of a tied table.
        if not self.decoder.is_tied or types.kernel != "float32":
            sizes = settings.width, settings.vocab_size
            self.logits = Linear("head.logits", *sizes, types, settings, transposed=True)

    def load(self, arrays: Arrays) -> None:
        arrays.setdefault(_LOGITS, arrays[_TOKENS])
        super().load(arrays)
        arrays.clear()

    def stages(self, batch: Batch, keys: Tensor | None) -> Stages:
        side: TargetSide = batch.target
        own, rate = None if keys is None else target_keys(batch, keys), self.settings.hidden_dropout

        def begin(state: State) -> State:
            unknown = ops.where(side.positions > 0, self.decoder.pad_id, self.decoder.start_id)
            hidden = self.embed(ops.where(side.token_ids < 0, unknown, side.token_ids))
            biases = self.relative(side.sequence_ids)
            return State(drop_features(hidden, own, rate, "targets"), biases, state.hidden)

        return {
            **self.encoder.stages(batch, keys, False),
            "targets": begin,
            **{b.name: partial(b.decode, batch=batch, keys=keys, own=own) for b in self.blocks},
            "last": lambda state: State(drop_features(self.norm(state.hidden), own, rate, "last")),
            "head": lambda state: State(self.project(state.hidden)),
        }

    def embed(self, ids: Tensor) -> Tensor:
        return self.encoder.embeddings.tokens(ids)

    def project(self, hidden: Tensor) -> Tensor:
        hidden = hidden * np.float32(self.settings.width**-0.5 if self.decoder.scales_output else 1)
        if self.logits:
            return self.logits(hidden)
        operands = (
            ops.cast(x, self.precision) for x in (hidden, self.encoder.embeddings.tokens.table)
        )
        return ops.cast(arithmetic().product(next(operands), next(operands), True), "float32")
