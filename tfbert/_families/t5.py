"""T5 1.0, 1.1, Flan and mT5: an encoder and a decoder, with relative positions and no biases."""

from dataclasses import replace

from tfbert._families.architecture import (
    Architecture,
    Attention,
    Decoder,
    Embeddings,
    FeedForward,
    Norm,
    Positions,
    RelativePositions,
)
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family
from tfbert._families.heads import CONDITIONAL_GENERATION
from tfbert._families.learning_rates import ANY_WIDTH, LearningRates
from tfbert._families.weights import Modules

_ENCODER = "encoder.block.{i}.layer"
_DECODER = "decoder.block.{i}.layer"
_MOST_TOKENS = 8192  # positions are relative, so memory is the only limit
_RATES = {768: 3e-4, ANY_WIDTH: 1e-4}
_MULTILINGUAL_DEFAULTS = {
    "vocab_size": 250112,
    "d_ff": 1024,
    "num_layers": 8,
    "num_heads": 6,
    "feed_forward_proj": "gated-gelu",
}


def _read_config(fields: ConfigFields) -> Architecture:
    width = fields.count(fields.spelling("d_model", "hidden_size"), 512)
    dropout = fields.fraction("dropout_rate", 0.1)
    return Architecture(
        width=width,
        num_layers=fields.count(fields.spelling("num_layers", "num_hidden_layers"), 6),
        embeddings=Embeddings(
            vocab_size=fields.count("vocab_size", 32128),
            width=width,
            padding_id=None,  # its row learns like any other
            dropout=dropout,
            has_norm=False,
        ),
        positions=Positions(most_tokens=_MOST_TOKENS, relative=_relative_positions(fields)),
        norm=Norm(
            epsilon=fields.fraction("layer_norm_epsilon", 1e-6),
            kind="rms",
            place="before",
            has_bias=False,
        ),
        attention=Attention(
            num_heads=fields.count(fields.spelling("num_heads", "num_attention_heads"), 8),
            head_width=fields.count(fields.spelling("d_kv", "head_dim"), 64),
            dropout=dropout,
            output_dropout=dropout,
            is_scaled=False,
            has_bias=False,
        ),
        feed_forward=_feed_forward(fields, dropout),
        heads={},
        initializer_range=0.0,
        final_dropout=dropout,
        decoder=_decoder(fields),
    )


def _relative_positions(fields: ConfigFields) -> RelativePositions:
    buckets = fields.count("relative_attention_num_buckets", 32)
    max_distance = fields.count("relative_attention_max_distance", 128)
    if not 4 <= buckets < 2 * max_distance:
        raise fields.refuse("relative_attention_num_buckets", f"give 4 to {2 * max_distance - 1}")
    return RelativePositions(buckets=buckets, max_distance=max_distance)


def _feed_forward(fields: ConfigFields, dropout: float) -> FeedForward:
    kind = str(fields.get("feed_forward_proj", "relu"))
    # transformers reads gated-gelu as the tanh form.
    activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    return FeedForward(
        width=fields.count("d_ff", 2048),
        activation=fields.with_defaults({"dense_act_fn": activation}).activation("dense_act_fn"),
        output_dropout=dropout,
        inner_dropout=dropout,
        is_gated=bool(fields.get("is_gated_act", kind.startswith("gated-"))),
        has_bias=False,
    )


def _decoder(fields: ConfigFields) -> Decoder:
    # The decoder's depth defaults to num_layers itself, even where its alias sets the encoder's.
    has_own_depth = fields.get("num_decoder_layers") is not None
    is_tied = fields.get("tie_word_embeddings") is not False
    pad_id = fields.pad_id(0) or 0
    return Decoder(
        num_layers=fields.count("num_decoder_layers" if has_own_depth else "num_layers", 6),
        start_id=fields.token_id("decoder_start_token_id", pad_id),
        end_id=fields.token_id("eos_token_id", 1),
        pad_id=pad_id,
        scales_output=bool(fields.get("scale_decoder_outputs", is_tied)),
        is_tied=is_tied,
    )


def _read_multilingual_config(fields: ConfigFields) -> Architecture:
    fields = fields.with_defaults(_MULTILINGUAL_DEFAULTS)
    return _read_config(fields.overridden({"scale_decoder_outputs": False}))


def _block(ours: str, attention: str, ffn: str) -> Modules:
    return {
        f"{ours}.attention.norm": (f"{attention}.layer_norm",),
        f"{ours}.attention.qkv": (
            f"{attention}.SelfAttention.q",
            f"{attention}.SelfAttention.k",
            f"{attention}.SelfAttention.v",
        ),
        f"{ours}.attention.out": (f"{attention}.SelfAttention.o",),
        f"{ours}.ffn.norm": (f"{ffn}.layer_norm",),
        f"{ours}.ffn.up": (f"{ffn}.DenseReluDense.wi",),
        f"{ours}.ffn.down": (f"{ffn}.DenseReluDense.wo",),
    }


_BODY: Modules = {
    "embeddings.tokens": ("shared",),
    "embeddings.relative": ("encoder.block.0.layer.0.SelfAttention.relative_attention_bias",),
    **_block("block_{i}", attention=f"{_ENCODER}.0", ffn=f"{_ENCODER}.1"),
    "final.norm": ("encoder.final_layer_norm",),
    "targets.relative": ("decoder.block.0.layer.0.SelfAttention.relative_attention_bias",),
    **_block("decoder_{i}", attention=f"{_DECODER}.0", ffn=f"{_DECODER}.2"),
    "decoder_{i}.cross.norm": (f"{_DECODER}.1.layer_norm",),
    "decoder_{i}.cross.query": (f"{_DECODER}.1.EncDecAttention.q",),
    "decoder_{i}.cross.kv": (f"{_DECODER}.1.EncDecAttention.k", f"{_DECODER}.1.EncDecAttention.v"),
    "decoder_{i}.cross.out": (f"{_DECODER}.1.EncDecAttention.o",),
    "last.norm": ("decoder.final_layer_norm",),
    "head.logits": ("lm_head",),
}


def _gated_modules(architecture: Architecture) -> Modules:
    """A gated T5 keeps its gates and its values in two modules."""
    if not architecture.feed_forward.is_gated:
        return {}
    layers = ("block_{i}.ffn.up", "decoder_{i}.ffn.up")
    return {layer: (f"{_BODY[layer][0]}_0", f"{_BODY[layer][0]}_1") for layer in layers}


T5 = Family(
    model_type="t5",
    class_prefix="T5",
    tensor_prefix="",
    read_config=_read_config,
    dropout_fields=("dropout_rate",),
    body=_BODY,
    body_variants=_gated_modules,
    heads={},
    pretrained_head=CONDITIONAL_GENERATION,
    name_pattern=r"(?i)(^|[^a-z])t5",
    learning_rates=LearningRates(full=_RATES, lora={ANY_WIDTH: 1e-3}, frozen_encoder=_RATES),
    supports_float16=False,  # its activations overflow
)
MT5 = replace(
    T5,
    model_type="mt5",
    class_prefix="MT5",
    read_config=_read_multilingual_config,
    name_pattern=r"(?i)(^|[^a-z])mt[05]",
)
