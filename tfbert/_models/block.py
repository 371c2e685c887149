"""One transformer block, on a flat axis of T tokens of width D, in B slots."""

from collections.abc import Hashable
from itertools import zip_longest
from typing import Any

from keras import ops

from tfbert._data.batching.batch import FILLER, Batch
from tfbert._families.architecture import Architecture
from tfbert._kernels.calls import Sequences
from tfbert._models import Tensor
from tfbert._models.attention import RowGroup, attend, attend_flat, row_groups
from tfbert._models.disentangled import NeighbourConvolution, distance_scores
from tfbert._models.dropout import attention_site, drop_at, dropout_at, feature_site, seeds_at
from tfbert._models.kernels import current_kernels, float_type
from tfbert._models.layers import ACTIVATIONS, BuiltLayer, Dtypes, Linear, Normalization
from tfbert._models.long_rows import self_attention
from tfbert._models.network import State
from tfbert._models.positions import rotary_frequencies, with_rotary_positions
from tfbert._models.slots import token_slots

Sites = dict[str, Tensor]  # dropout's constants, by their place in a block


class Block(BuiltLayer):
    """The layers that the encoder's blocks and the decoder's share."""

    def __init__(
        self,
        name: str,
        architecture: Architecture,
        dtypes: Dtypes,
        has_attention_norm: bool,
        shared: "Block | None" = None,
    ) -> None:
        """It has the very weights of `shared`, if that is given, and dropout of its own."""
        super().__init__(name)
        self.architecture = architecture
        self.attention_dtype = float_type(dtypes.matmul)
        self.has_attention_norm = has_attention_norm
        if shared is None:
            self._add_layers(dtypes)
            return
        for layer in ("qkv", "out", "attention_norm", "up", "down", "ffn_norm"):
            setattr(self, layer, getattr(shared, layer))

    def _add_layers(self, dtypes: Dtypes) -> None:
        name = self.name
        architecture = self.architecture
        width = architecture.width
        attention = architecture.attention
        ffn = architecture.feed_forward
        self.qkv = Linear(
            f"{name}.attention.qkv", width, 3 * attention.width, dtypes, attention.has_bias
        )
        self.out = Linear(
            f"{name}.attention.out", attention.width, width, dtypes, attention.has_bias
        )
        if self.has_attention_norm:
            self.attention_norm = Normalization(f"{name}.attention.norm", width, architecture.norm)
        self.up = Linear(f"{name}.ffn.up", width, ffn.up_width, dtypes, ffn.has_up_bias)
        self.down = Linear(
            f"{name}.ffn.down", ffn.width, width, dtypes, ffn.has_bias, transposed=True
        )
        self.ffn_norm = Normalization(f"{name}.ffn.norm", width, architecture.norm)

    @property
    def form(self) -> Hashable:
        """Blocks of one form differ only in their weights and their dropout sites."""
        shapes = tuple(tuple(weight.shape) for weight in self.weights)
        return type(self).__name__, shapes

    def dropout_sites(self) -> Sites:
        architecture = self.architecture
        return {
            "attention": attention_site(self.name, architecture.attention.num_heads),
            "out": feature_site(f"{self.name}.attention.out", architecture.width),
            "up": feature_site(f"{self.name}.ffn.up", architecture.feed_forward.width),
            "down": feature_site(f"{self.name}.ffn.down", architecture.width),
        }

    def run(self, state: State, **inputs: Any) -> State:
        """Apply the block as a stage. `inputs` are the arguments that a subclass's `call` adds."""
        return state._replace(hidden=current_kernels().apply_block(self, state, inputs))

    def feed_forward(self, hidden: Tensor, dropout_seeds: Tensor | None, sites: Sites) -> Tensor:
        """Apply the feed-forward part, with its residual sum and its norm."""
        ffn = self.architecture.feed_forward
        norm_comes_first = self.architecture.norm.comes_first
        inner = self.up(self.ffn_norm(hidden) if norm_comes_first else hidden)
        drops_inner = ffn.inner_dropout and dropout_seeds is not None
        if ffn.activation == "gelu" and not (ffn.is_gated or drops_inner):
            change = self.down(inner, through_gelu=True)
        else:
            inner = drop_at(self._activated(inner), dropout_seeds, ffn.inner_dropout, sites["up"])
            change = self.down(inner)
        dropout = (dropout_seeds, ffn.output_dropout, sites["down"])
        if norm_comes_first:
            return hidden + drop_at(change, *dropout)
        return self.ffn_norm(hidden, change, dropout_at(*dropout))

    def _activated(self, inner: Tensor) -> Tensor:
        ffn = self.architecture.feed_forward
        activation = ACTIVATIONS[ffn.activation]
        if not ffn.is_gated:
            return activation(inner)
        gate, values = ops.split(inner, 2, axis=1)
        return activation(gate) * values


class EncoderBlock(Block):
    def __init__(
        self, number: int, architecture: Architecture, dtypes: Dtypes, shared: Block | None = None
    ) -> None:
        has_attention_norm = architecture.has_attention_norm(number)
        super().__init__(f"block_{number}", architecture, dtypes, has_attention_norm, shared)
        rotary = architecture.positions.rotary
        self.rotary_base = rotary.bases[number] if rotary else None
        self.frequencies = rotary_frequencies(architecture, number)
        self.window = architecture.attention.window(number)
        self.knows_positions = architecture.attention_knows_positions(number)
        self.convolution = None
        if architecture.convolution and number == 0:
            self.convolution = NeighbourConvolution("block_0.convolution", architecture, dtypes)

    @property
    def form(self) -> Hashable:
        return super().form, self.rotary_base, self.window

    def call(
        self,
        state: State,
        sites: Sites,
        batch: Batch,
        dropout_seeds: Tensor | None,
        is_partial: bool,
    ) -> Tensor:
        """Map [T, D] to [T, D], or if `is_partial`, to the rows of `batch.tokens_read` alone."""
        norm_comes_first = self.architecture.norm.comes_first
        hidden = state.hidden
        inputs = hidden
        if norm_comes_first and self.has_attention_norm:
            inputs = self.attention_norm(hidden)
        site = sites["attention"]
        if is_partial and self._gains_from_first_queries(batch):
            context = self._context_of_first_tokens(inputs, batch, dropout_seeds, site)
        else:
            context = self._context(inputs, state, batch, dropout_seeds, site)
            if is_partial:
                context = ops.take(context, batch.tokens_read, axis=0)
        if is_partial:
            hidden = ops.take(hidden, batch.tokens_read, axis=0)
            dropout_seeds = seeds_at(dropout_seeds, batch.tokens_read)
        dropout = (dropout_seeds, self.architecture.attention.output_dropout, sites["out"])
        if norm_comes_first:
            hidden += drop_at(self.out(context), *dropout)
        else:
            hidden = self.attention_norm(hidden, self.out(context), dropout_at(*dropout))
        hidden = self.feed_forward(hidden, dropout_seeds, sites)
        if self.convolution is None:
            return hidden
        neighbours = self.convolution.neighbours(state.hidden, batch)
        if is_partial:
            neighbours = ops.take(neighbours, batch.tokens_read, axis=0)
        return self.convolution(neighbours, hidden, dropout_seeds)

    def _context(
        self,
        inputs: Tensor,
        state: State,
        batch: Batch,
        dropout_seeds: Tensor | None,
        site: Tensor,
    ) -> Tensor:
        attention = self.architecture.attention
        qkv = self.qkv(inputs)
        if self.frequencies is not None:
            qkv = with_rotary_positions(qkv, batch.positions, self.frequencies, attention)
        if current_kernels().has_flat_attention and not self.architecture.positions.bias_scores:
            sequences = _sequences(batch)._replace(window=self.window)
            return attend_flat(qkv, None, sequences, attention, site, dropout_seeds, dropout_seeds)
        qkv = ops.cast(qkv, self.attention_dtype)
        groups = list(row_groups(qkv, batch.sequence_ids, dropout_seeds, attention))
        biases = state.biases
        positions = self.architecture.positions.disentangled
        if positions:
            by_offset = ops.cast(self.qkv(state.distances), self.attention_dtype)
            biases = tuple(
                distance_scores(each, by_offset, positions, attention) for each in groups
            )
        contexts = [
            self_attention(group, attention, site, self.window, bias)
            for group, bias in zip_longest(groups, biases)
        ]
        return ops.concatenate(contexts)

    def _gains_from_first_queries(self, batch: Batch) -> bool:
        if self.knows_positions or batch.has_masked_positions:
            return False
        if current_kernels().has_flat_attention:
            return True
        # Each of those queries is scored against the whole batch, so there must be few.
        slots = batch.starts.shape[0]
        widths = [group.shape[1] for group in batch.sequence_ids]
        # An export takes any shape, as does a Keras function that has met several.
        return None not in (slots, *widths) and slots <= max(widths)

    def _context_of_first_tokens(
        self, inputs: Tensor, batch: Batch, dropout_seeds: Tensor | None, site: Tensor
    ) -> Tensor:
        """Attend as if the batch were one row, in which only each slot's first token is a query."""
        attention = self.architecture.attention
        ids = token_slots(batch)
        first_ids = ops.take(ids, batch.starts)
        first_seeds = seeds_at(dropout_seeds, batch.starts)
        queries = self.qkv(ops.take(inputs, batch.starts, axis=0), slice(attention.width))
        keys_values = self.qkv(inputs, slice(attention.width, None))
        if current_kernels().has_flat_attention:
            # An empty slot starts at another slot's token.
            slots = ops.arange(batch.starts.shape[0], dtype="int32")
            query_ids = ops.where(ops.equal(first_ids, slots), slots, FILLER)
            sequences = _sequences(batch)._replace(query_ids=query_ids)
            seeds = (first_seeds, dropout_seeds)
            return attend_flat(queries, keys_values, sequences, attention, site, *seeds)

        def one_row(projected: Tensor, ids: Tensor, seeds: Tensor | None) -> RowGroup:
            projected = ops.cast(projected, self.attention_dtype)
            return next(row_groups(projected, (ids[None],), seeds, attention))

        keys = one_row(keys_values, ids, dropout_seeds)
        return attend(one_row(queries, first_ids, first_seeds), keys, attention, site)


def _sequences(batch: Batch) -> Sequences:
    ids = token_slots(batch)
    longest = max(group.shape[1] for group in batch.sequence_ids)
    return Sequences(ids, ids, batch.starts.shape[0], longest)
