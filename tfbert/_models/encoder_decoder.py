"""An encoder, and a decoder that is shown the right target so far."""

from functools import partial

import numpy as np
from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._data.batching.targets import TargetSide
from tfbert._families.architecture import Architecture, Decoder
from tfbert._families.heads import CONDITIONAL_GENERATION
from tfbert._families.weights import TOKEN_TABLE, Arrays
from tfbert._models import Tensor
from tfbert._models.attention import RowGroup, attend, row_groups
from tfbert._models.block import Block, Sites
from tfbert._models.dropout import (
    attention_site,
    drop_at,
    drop_features,
    feature_site,
    target_seeds,
)
from tfbert._models.encoder import EncoderStack
from tfbert._models.kernels import current_kernels
from tfbert._models.layers import Dtypes, Linear, Normalization
from tfbert._models.network import Network, Stages, State
from tfbert._models.positions import RelativeBias, offsets


class DecoderBlock(Block):
    """Targets lie end to end with no padding, and are moved into rows only for attention."""

    def __init__(self, number: int, architecture: Architecture, dtypes: Dtypes) -> None:
        super().__init__(f"decoder_{number}", architecture, dtypes, has_attention_norm=True)
        name = f"{self.name}.cross"
        width = architecture.width
        attention = architecture.attention
        self.cross_norm = Normalization(f"{name}.norm", width, architecture.norm)
        self.query = Linear(f"{name}.query", width, attention.width, dtypes, attention.has_bias)
        self.kv = Linear(f"{name}.kv", width, 2 * attention.width, dtypes, attention.has_bias)
        self.cross_out = Linear(f"{name}.out", attention.width, width, dtypes, attention.has_bias)

    def dropout_sites(self) -> Sites:
        return super().dropout_sites() | {
            "cross_attention": attention_site(self.kv.name, self.architecture.attention.num_heads),
            "cross_out": feature_site(self.cross_out.name, self.architecture.width),
        }

    def call(
        self,
        state: State,
        sites: Sites,
        batch: Batch,
        source_seeds: Tensor | None,
        seeds: Tensor | None,
    ) -> Tensor:
        """`source_seeds` and `seeds` are the dropout seeds of the sources and of the targets."""
        attention = self.architecture.attention
        side = batch.target
        hidden = state.hidden
        row_seeds = None if seeds is None else ops.take(seeds, ops.maximum(side.tokens, 0))

        groups = self._in_rows(self.qkv(self.attention_norm(hidden)), side, row_seeds)
        contexts = []
        for group, bias in zip(groups, state.biases, strict=True):
            is_earlier = offsets(group.sequence_ids) <= 0
            contexts.append(attend(group, group, attention, sites["attention"], is_earlier, bias))
        hidden += self._output(self.out, contexts, side, seeds, sites["out"])

        memory = ops.cast(self.kv(state.memory), self.attention_dtype)
        sources = row_groups(memory, batch.sequence_ids, source_seeds, attention)
        queries = self._in_rows(self.query(self.cross_norm(hidden)), side, row_seeds)
        contexts = [
            attend(query, source, attention, sites["cross_attention"])
            for query, source in zip(queries, sources, strict=True)
        ]
        hidden += self._output(self.cross_out, contexts, side, seeds, sites["cross_out"])
        return self.feed_forward(hidden, seeds, sites)

    def _in_rows(self, flat: Tensor, side: TargetSide, row_seeds: Tensor | None) -> list[RowGroup]:
        flat = ops.cast(flat, self.attention_dtype)
        moved = current_kernels().move_rows(flat, side.tokens, side.places)
        return list(row_groups(moved, side.sequence_ids, row_seeds, self.architecture.attention))

    def _output(
        self,
        layer: Linear,
        contexts: list[Tensor],
        side: TargetSide,
        seeds: Tensor | None,
        site: Tensor,
    ) -> Tensor:
        flat = current_kernels().move_rows(ops.concatenate(contexts), side.places, side.tokens)
        rate = self.architecture.attention.output_dropout
        return drop_at(layer(flat), seeds, rate, site)


class EncoderDecoder(Network):
    head_class = CONDITIONAL_GENERATION

    def __init__(
        self, architecture: Architecture, outputs: int, dtypes: Dtypes, used_ids: np.ndarray | None
    ) -> None:
        vocab_size = architecture.embeddings.vocab_size
        super().__init__("encoder_decoder", architecture, vocab_size)
        assert architecture.decoder
        assert architecture.positions.relative
        self.decoder: Decoder = architecture.decoder
        self.precision = dtypes.matmul
        self.encoder = EncoderStack(architecture, dtypes, used_ids=None)
        self.relative = RelativeBias(
            "targets.relative",
            architecture.positions.relative,
            architecture.attention.num_heads,
            is_bidirectional=False,
        )
        self.blocks = [
            DecoderBlock(number, architecture, dtypes) for number in range(self.decoder.num_layers)
        ]
        self.norm = Normalization("last.norm", architecture.width, architecture.norm)
        self.logits = None
        # A model that only predicts keeps a cast copy of a tied table.
        if not self.decoder.is_tied or dtypes.kernel != "float32":
            self.logits = Linear(
                "head.logits", architecture.width, vocab_size, dtypes, False, transposed=True
            )

    @classmethod
    def add_tied_arrays(cls, arrays: Arrays) -> None:
        arrays.setdefault("head.logits.kernel", arrays[TOKEN_TABLE])

    def stages(self, batch: Batch, dropout_seeds: Tensor | None) -> Stages:
        seeds = None if dropout_seeds is None else target_seeds(batch, dropout_seeds)
        stages = self.encoder.stages(batch, dropout_seeds)
        stages["targets"] = partial(self._embed_targets, side=batch.target, seeds=seeds)
        for block in self.blocks:
            stages[block.name] = partial(
                block.run, batch=batch, source_seeds=dropout_seeds, seeds=seeds
            )
        stages["last"] = partial(self._last_norm, seeds=seeds)
        stages["head"] = lambda state: State(self.project(state.hidden))
        return stages

    def embed(self, ids: Tensor) -> Tensor:
        return self.encoder.embeddings.tokens(ids)

    def project(self, hidden: Tensor) -> Tensor:
        """Return the vocabulary's logits for the decoder's last hidden states."""
        scale = self.architecture.width**-0.5 if self.decoder.scales_output else 1
        hidden = hidden * np.float32(scale)
        if self.logits:
            return self.logits(hidden)
        table = self.encoder.embeddings.tokens.table
        return current_kernels().linear(hidden, table, None, self.precision, transposed=True)

    def _embed_targets(self, encoded: State, side: TargetSide, seeds: Tensor | None) -> State:
        # A negative id stands for the start token, or later on for one that the loss ignores.
        stand_ins = ops.where(side.positions > 0, self.decoder.pad_id, self.decoder.start_id)
        hidden = self.embed(ops.where(side.token_ids < 0, stand_ins, side.token_ids))
        biases = self.relative(side.sequence_ids)
        hidden = drop_features(hidden, seeds, self.architecture.embeddings.dropout, "targets")
        return State(hidden, biases, memory=encoded.hidden)

    def _last_norm(self, state: State, seeds: Tensor | None) -> State:
        rate = self.architecture.final_dropout
        return State(drop_features(self.norm(state.hidden), seeds, rate, "last"))
