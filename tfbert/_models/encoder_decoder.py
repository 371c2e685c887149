"""An encoder, and a decoder that is shown the right target so far, or the source itself."""

from collections.abc import Callable
from functools import partial
from itertools import zip_longest

import numpy as np
from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._data.batching.targets import TargetSide
from tfbert._families.architecture import Architecture, Decoder
from tfbert._families.heads import CONDITIONAL_GENERATION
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
from tfbert._models.layers import Dtypes, EmbeddingTable, Linear, Normalization
from tfbert._models.network import Network, Stages, State
from tfbert._models.positions import RelativeBias, offsets
from tfbert._models.slots import token_slots

Sublayer = Callable[[Tensor], Tensor]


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
        row_seeds = None if seeds is None else ops.take(seeds, ops.maximum(side.tokens, 0))

        def to_earlier(inputs: Tensor) -> Tensor:
            groups = self._in_rows(self.qkv(inputs), side, row_seeds)
            contexts = []
            for group, bias in zip_longest(groups, state.biases):
                is_earlier = offsets(group.sequence_ids) <= 0
                site = sites["attention"]
                contexts.append(attend(group, group, attention, site, is_earlier, bias))
            return self._output(self.out, contexts, side, seeds, sites["out"])

        def to_source(inputs: Tensor) -> Tensor:
            memory = ops.cast(self.kv(state.memory), self.attention_dtype)
            sources = row_groups(memory, batch.sequence_ids, source_seeds, attention)
            queries = self._in_rows(self.query(inputs), side, row_seeds)
            contexts = [
                attend(query, source, attention, sites["cross_attention"])
                for query, source in zip(queries, sources, strict=True)
            ]
            return self._output(self.cross_out, contexts, side, seeds, sites["cross_out"])

        return self.feed_forward(self.attended(state.hidden, to_earlier, to_source), seeds, sites)

    def attended(self, hidden: Tensor, to_earlier: Sublayer, to_source: Sublayer) -> Tensor:
        """Add both attentions' outputs, each with its norm where the architecture has it."""
        for norm, attention in ((self.attention_norm, to_earlier), (self.cross_norm, to_source)):
            if self.architecture.norm.comes_first:
                hidden += attention(norm(hidden))
            else:
                hidden = norm(hidden, attention(hidden))
        return hidden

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
    """Both stacks. Its stages end with the decoder's last hidden states."""

    head_class = CONDITIONAL_GENERATION

    def __init__(
        self, architecture: Architecture, outputs: int, dtypes: Dtypes, used_ids: np.ndarray | None
    ) -> None:
        super().__init__("encoder_decoder", architecture, outputs)
        assert architecture.decoder
        self.decoder: Decoder = architecture.decoder
        self.encoder = EncoderStack(architecture, dtypes, used_ids)
        width = architecture.width
        positions = architecture.positions
        if positions.relative:
            num_heads = architecture.attention.num_heads
            self.relative = RelativeBias(
                "targets.relative", positions.relative, num_heads, is_bidirectional=False
            )
        if positions.learned:
            self.positions = EmbeddingTable("targets.positions", positions.learned.rows, width)
        if architecture.embeddings.has_norm:
            self.target_norm = Normalization("targets.norm", width, architecture.norm)
        self.blocks = [
            DecoderBlock(number, architecture, dtypes) for number in range(self.decoder.num_layers)
        ]
        if architecture.norm.comes_first:
            self.norm = Normalization("last.norm", width, architecture.norm)

    def stages(self, batch: Batch, dropout_seeds: Tensor | None) -> Stages:
        if self.decoder.reads_source:
            batch = batch._replace(target=_source_as_target(batch))
        seeds = None if dropout_seeds is None else target_seeds(batch, dropout_seeds)
        stages = self.encoder.stages(batch, dropout_seeds)
        stages["targets"] = partial(self._embed_targets, side=batch.target, seeds=seeds)
        for block in self.blocks:
            stages[block.name] = partial(
                block.run, batch=batch, source_seeds=dropout_seeds, seeds=seeds
            )
        if self.architecture.norm.comes_first:
            stages["last"] = partial(self._last_norm, seeds=seeds)
        return stages

    def embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        """Return the decoder's input for tokens at these positions of their targets."""
        hidden = self.encoder.embeddings.of_tokens(ids)
        learned = self.architecture.positions.learned
        if learned:
            hidden += self.positions(positions + learned.first_row)
        return self.target_norm(hidden) if self.architecture.embeddings.has_norm else hidden

    def _embed_targets(self, encoded: State, side: TargetSide, seeds: Tensor | None) -> State:
        # A negative id stands for the start token, or later on for one that the loss ignores.
        stand_ins = ops.where(side.positions > 0, self.decoder.pad_id, self.decoder.start_id)
        ids = ops.where(side.token_ids < 0, stand_ins, side.token_ids)
        hidden = self.embed(ids, side.positions)
        biases = self.relative(side.sequence_ids) if self.architecture.positions.relative else ()
        hidden = drop_features(hidden, seeds, self.architecture.embeddings.dropout, "targets")
        return State(hidden, biases, memory=encoded.hidden)

    def _last_norm(self, state: State, seeds: Tensor | None) -> State:
        rate = self.architecture.final_dropout
        return State(drop_features(self.norm(state.hidden), seeds, rate, "last"))


def _source_as_target(batch: Batch) -> TargetSide:
    """Each source, one token late, in the very places that it has for the encoder."""
    places = ops.arange(ops.shape(batch.token_ids)[0], dtype="int32")
    earlier = ops.take(batch.token_ids, ops.maximum(places - 1, 0))
    ids = ops.where(batch.positions > 0, earlier, -1)
    return TargetSide(ids, batch.positions, token_slots(batch), batch.sequence_ids, places, places)
