"""The model rebuilt from Keras's own layers, which load wherever Keras does."""

from collections.abc import Callable
from functools import partial

from tfbert._engine import keras
from tfbert._families.architecture import Architecture, Decoder
from tfbert._families.embedder import POOLING_OF_HEAD
from tfbert._families.heads import MASKED_LM, Axis, HeadClass
from tfbert._families.weights import Arrays
from tfbert._models import Tensor
from tfbert._models.positions import rotary_frequencies
from tfbert.export._stock_attention import (
    Sight,
    cross_attention,
    offsets,
    relative_bias,
    self_attention,
    with_distances,
)
from tfbert.export._stock_parts import (
    StockLayers,
    activated,
    assign,
    dropped,
    in_float32,
    layers,
    ops,
)
from tfbert.export._stock_pooling import embedded, pooled

StockInputs = dict[str, Tensor]


def stock_model(architecture: Architecture, arrays: Arrays, head: HeadClass) -> keras.Model:
    with in_float32():
        inputs = {
            name: keras.Input((None,), dtype="int32", name=name) for name in architecture.inputs
        }
        stock = StockLayers(architecture, arrays)
        tokens = _token_table(stock, gives_logits=architecture.generates or head == MASKED_LM)
        hidden = _encoder(stock, tokens, inputs)
        if architecture.decoder:
            hidden = _decoder(stock, tokens, inputs, hidden)
        if architecture.generates:
            return keras.Model(inputs, _vocabulary_logits(stock, tokens, hidden), name="generator")
        mask = inputs["padding_mask"]
        if architecture.embedder:
            return keras.Model(inputs, embedded(stock, hidden, mask), name="embedder")
        return keras.Model(inputs, _head(stock, head, tokens, hidden, mask), name="classifier")


def _token_table(stock: StockLayers, gives_logits: bool) -> keras.Layer:
    embeddings = stock.architecture.embeddings
    kind = layers.ReversibleEmbedding if gives_logits else layers.Embedding
    table = kind(embeddings.vocab_size, embeddings.width, name="embeddings_tokens")
    table.build((None, None))
    assign(table, stock.arrays, "embeddings.tokens")
    return table


def _embeddings(stock: StockLayers, tokens: keras.Layer, inputs: StockInputs) -> Tensor:
    architecture = stock.architecture
    embeddings = architecture.embeddings
    ids = inputs["token_ids"]
    mask = inputs["padding_mask"]
    terms = [tokens(ids)]
    if embeddings.num_segments:
        segments: Tensor = inputs.get("segment_ids", ids)
        is_read = embeddings.reads_segments and "segment_ids" in inputs
        terms.append(stock.table("embeddings.segments", segments if is_read else segments * 0))
    learned = architecture.positions.learned
    if learned and learned.padding_id is not None:
        counted = ops.cast(ops.not_equal(ids, learned.padding_id), "int32") * mask
        rows = ops.cumsum(counted, axis=1) * counted + learned.padding_id
        terms.append(stock.table("embeddings.positions", rows))
    elif learned:
        rows = (ops.cumsum(mask, axis=1) - 1 + learned.first_row) * mask
        terms.append(stock.table("embeddings.positions", rows))
    hidden = layers.Add()(terms) if len(terms) > 1 else terms[0]
    if embeddings.has_norm:
        hidden = stock.norm("embeddings.norm", hidden)
    hidden = dropped(hidden, embeddings.dropout)
    return stock.dense("embeddings.project", hidden) if architecture.projects_embeddings else hidden


def _encoder(stock: StockLayers, tokens: keras.Layer, inputs: StockInputs) -> Tensor:
    architecture = stock.architecture
    embeddings = _embeddings(stock, tokens, inputs)
    hidden = embeddings
    positions = ops.cumsum(inputs["padding_mask"], axis=1) - 1
    everything = Sight(_real_keys(inputs), positions)
    if architecture.positions.relative:
        bias = relative_bias(stock, "embeddings.relative", positions, is_bidirectional=True)
        everything = everything._replace(bias=bias)
    if architecture.positions.disentangled:
        everything = with_distances(stock, everything)
    for number in range(architecture.num_layers):
        sight = everything
        window = architecture.attention.window(number)
        if window is not None:
            is_near = ops.abs(offsets(positions)) <= window
            sight = sight._replace(visible=ops.logical_and(sight.visible, is_near))
        frequencies = rotary_frequencies(architecture, number)
        attention = partial(self_attention, sight=sight, frequencies=frequencies)
        block = "block_0" if architecture.shares_layers else f"block_{number}"
        hidden = _residual(stock, f"{block}.attention", attention, hidden)
        hidden = _residual(stock, f"{block}.ffn", _feed_forward, hidden)
        if architecture.convolution and number == 0:
            change = _convolution(stock, embeddings, inputs["padding_mask"])
            hidden = stock.norm("block_0.convolution.norm", hidden + change)
    if architecture.norm.comes_first:
        hidden = dropped(stock.norm("final.norm", hidden), architecture.final_dropout)
    return hidden


def _convolution(stock: StockLayers, embeddings: Tensor, mask: Tensor) -> Tensor:
    architecture = stock.architecture
    assert architecture.convolution
    name = "block_0.convolution"
    stock.arrays[f"{name}.kernel"] = stock.arrays.pop(f"{name}.filters").T
    config = {
        "filters": architecture.width,
        "kernel_size": architecture.convolution.size,
        "padding": "same",
    }
    real = embeddings * ops.expand_dims(ops.cast(mask, "float32"), 2)
    sums = stock.apply(name, layers.Conv1D, config, real)
    sums = dropped(sums, architecture.feed_forward.output_dropout)
    return activated(sums, architecture.convolution.activation)


def _decoder(
    stock: StockLayers, tokens: keras.Layer, inputs: StockInputs, memory: Tensor
) -> Tensor:
    architecture = stock.architecture
    decoder = architecture.decoder
    assert decoder
    ids = inputs["decoder_token_ids"] if architecture.generates else _shifted(inputs, decoder)
    positions = ops.cumsum(ids * 0 + 1, axis=1) - 1
    sight = Sight(offsets(positions) < 1)
    if decoder.reads_source:  # which may be padded on the left
        positions = (ops.cumsum(inputs["padding_mask"], axis=1) - 1) * inputs["padding_mask"]
        sight = Sight(ops.logical_and(sight.visible, _real_keys(inputs)))
    hidden = tokens(ids)
    learned = architecture.positions.learned
    if learned:
        hidden += stock.table("targets.positions", positions + learned.first_row)
    if architecture.embeddings.has_norm:
        hidden = stock.norm("targets.norm", hidden)
    hidden = dropped(hidden, architecture.embeddings.dropout)
    if architecture.positions.relative:
        bias = relative_bias(stock, "targets.relative", positions, is_bidirectional=False)
        sight = sight._replace(bias=bias)
    to_earlier = partial(self_attention, sight=sight)
    to_source = partial(cross_attention, memory=memory, sight=Sight(_real_keys(inputs)))
    for number in range(decoder.num_layers):
        hidden = _residual(stock, f"decoder_{number}.attention", to_earlier, hidden)
        hidden = _residual(stock, f"decoder_{number}.cross", to_source, hidden)
        hidden = _residual(stock, f"decoder_{number}.ffn", _feed_forward, hidden)
    if architecture.norm.comes_first:
        hidden = dropped(stock.norm("last.norm", hidden), architecture.final_dropout)
    return hidden


def _shifted(inputs: StockInputs, decoder: Decoder) -> Tensor:
    """Return each source one token late, after the start token."""
    is_first = ops.equal(ops.cumsum(inputs["padding_mask"], axis=1), 1)
    return ops.where(is_first, decoder.start_id, ops.roll(inputs["token_ids"], 1, axis=1))


def _vocabulary_logits(stock: StockLayers, tokens: keras.Layer, hidden: Tensor) -> Tensor:
    architecture = stock.architecture
    decoder = architecture.decoder
    assert decoder
    if decoder.scales_output:
        hidden *= architecture.width**-0.5
    if decoder.is_tied:
        return tokens(hidden, reverse=True)
    stock.arrays["head.logits.kernel"] = stock.arrays["head.logits.kernel"].T
    return stock.dense("head.logits", hidden)


def _head(
    stock: StockLayers, head: HeadClass, tokens: keras.Layer, hidden: Tensor, mask: Tensor
) -> Tensor:
    description = stock.architecture.heads[head]
    if head.axis is Axis.EXAMPLE:
        hidden = pooled(hidden, mask, POOLING_OF_HEAD[description.pooling])
    if description.dense:
        hidden = dropped(hidden, description.dense.input_dropout)
        hidden = activated(stock.dense("head.dense", hidden), description.dense.activation)
        if description.dense.has_norm:
            hidden = stock.norm("head.norm", hidden)
    if head == MASKED_LM:  # the bias is a table of one row, which every token reads
        stock.arrays["head.words.table"] = stock.arrays.pop("head.words.bias")[None]
        return tokens(hidden, reverse=True) + stock.table("head.words", mask * 0)
    return stock.dense("head.logits", dropped(hidden, description.dropout))


def _residual(
    stock: StockLayers,
    name: str,
    part: Callable[[StockLayers, str, Tensor], Tensor],
    hidden: Tensor,
) -> Tensor:
    """Add one part of a block to its input, with the norm where the architecture has it."""
    if not stock.architecture.norm.comes_first:
        return stock.norm(f"{name}.norm", layers.Add()([hidden, part(stock, name, hidden)]))
    has_norm = f"{name}.norm.gamma" in stock.arrays
    return hidden + part(stock, name, stock.norm(f"{name}.norm", hidden) if has_norm else hidden)


def _feed_forward(stock: StockLayers, name: str, hidden: Tensor) -> Tensor:
    feed_forward = stock.architecture.feed_forward
    inner = stock.dense(f"{name}.up", hidden)
    if feed_forward.is_gated:
        gate, values = ops.split(inner, 2, axis=2)
        inner = activated(gate, feed_forward.activation) * values
    else:
        inner = activated(inner, feed_forward.activation)
    inner = dropped(inner, feed_forward.inner_dropout)
    return dropped(stock.dense(f"{name}.down", inner), feed_forward.output_dropout)


def _real_keys(inputs: StockInputs) -> Tensor:
    return ops.expand_dims(ops.not_equal(inputs["padding_mask"], 0), 1)
