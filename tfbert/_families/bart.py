"""BART: BERT's blocks as an encoder and a decoder. It writes text, or classifies it."""

from tfbert._families.architecture import (
    Architecture,
    Attention,
    Decoder,
    Embeddings,
    FeedForward,
    HeadDense,
    HeadLayers,
    LearnedPositions,
    Norm,
    Positions,
)
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family
from tfbert._families.heads import CONDITIONAL_GENERATION, SEQUENCE_CLASSIFICATION
from tfbert._families.learning_rates import ROBERTA_RATES
from tfbert._families.weights import Modules

_UNUSED_POSITIONS = 2
_ENCODER = "model.encoder.layers.{i}"
_DECODER = "model.decoder.layers.{i}"


def _read_config(fields: ConfigFields) -> Architecture:
    fields.refuse_if_set("scale_embedding", "encoder_layerdrop", "decoder_layerdrop")
    fields = fields.with_defaults({"encoder_attention_heads": 16})
    width = fields.count(fields.spelling("d_model", "hidden_size"), 1024)
    num_heads = fields.num_heads(
        fields.spelling("encoder_attention_heads", "num_attention_heads"), width
    )
    inner_width = fields.count("encoder_ffn_dim", 4096)
    if fields.count("decoder_attention_heads", 16) != num_heads:
        raise fields.refuse("decoder_attention_heads", f"the encoder has {num_heads}")
    if fields.count("decoder_ffn_dim", 4096) != inner_width:
        raise fields.refuse("decoder_ffn_dim", f"the encoder has {inner_width}")
    dropout = fields.fraction("dropout", 0.1)
    spread = fields.fraction("init_std", 0.02)
    rows = fields.count("max_position_embeddings", 1024) + _UNUSED_POSITIONS
    positions = LearnedPositions(rows=rows, first_row=_UNUSED_POSITIONS)
    pad_id = fields.token_id("pad_token_id", 1)
    return Architecture(
        width=width,
        num_layers=fields.count(fields.spelling("encoder_layers", "num_hidden_layers"), 12),
        embeddings=Embeddings(
            vocab_size=fields.count("vocab_size", 50265),
            width=width,
            padding_id=pad_id,
            dropout=dropout,
        ),
        positions=Positions(most_tokens=positions.most_tokens, learned=positions),
        norm=Norm(epsilon=1e-5),
        attention=Attention(
            num_heads=num_heads,
            head_width=width // num_heads,
            dropout=fields.fraction("attention_dropout", 0.0),
            output_dropout=dropout,
        ),
        feed_forward=FeedForward(
            width=inner_width,
            activation=fields.activation("activation_function"),
            output_dropout=dropout,
            inner_dropout=fields.fraction("activation_dropout", 0.0),
        ),
        heads={SEQUENCE_CLASSIFICATION: _classifier(fields, spread)},
        initializer_range=spread,
        decoder=Decoder(
            num_layers=fields.count("decoder_layers", 12),
            start_id=fields.token_id("decoder_start_token_id", 2),
            end_id=fields.token_id("eos_token_id", 2),
            pad_id=pad_id,
            scales_output=False,
            is_tied=True,
        ),
    )


def _classifier(fields: ConfigFields, spread: float) -> HeadLayers:
    dropout = fields.fraction("classifier_dropout", 0.0)
    dense = HeadDense(activation="tanh", input_dropout=dropout)
    return HeadLayers(dropout=dropout, logits_spread=spread, dense=dense, pooling="last")


def _block(ours: str, theirs: str) -> Modules:
    return {
        f"{ours}.attention.qkv": tuple(f"{theirs}.self_attn.{part}_proj" for part in "qkv"),
        f"{ours}.attention.out": (f"{theirs}.self_attn.out_proj",),
        f"{ours}.attention.norm": (f"{theirs}.self_attn_layer_norm",),
        f"{ours}.ffn.up": (f"{theirs}.fc1",),
        f"{ours}.ffn.down": (f"{theirs}.fc2",),
        f"{ours}.ffn.norm": (f"{theirs}.final_layer_norm",),
    }


BART = Family(
    model_type="bart",
    class_prefix="Bart",
    tensor_prefix="model.",
    read_config=_read_config,
    dropout_fields=("dropout", "attention_dropout", "activation_dropout", "classifier_dropout"),
    body={
        "embeddings.tokens": ("model.shared",),
        "embeddings.positions": ("model.encoder.embed_positions",),
        "embeddings.norm": ("model.encoder.layernorm_embedding",),
        **_block("block_{i}", _ENCODER),
        "targets.positions": ("model.decoder.embed_positions",),
        "targets.norm": ("model.decoder.layernorm_embedding",),
        **_block("decoder_{i}", _DECODER),
        "decoder_{i}.cross.query": (f"{_DECODER}.encoder_attn.q_proj",),
        "decoder_{i}.cross.kv": tuple(f"{_DECODER}.encoder_attn.{part}_proj" for part in "kv"),
        "decoder_{i}.cross.out": (f"{_DECODER}.encoder_attn.out_proj",),
        "decoder_{i}.cross.norm": (f"{_DECODER}.encoder_attn_layer_norm",),
        "head.logits": ("lm_head",),
    },
    heads={
        SEQUENCE_CLASSIFICATION: {
            "head.dense": ("classification_head.dense",),
            "head.logits": ("classification_head.out_proj",),
        }
    },
    zero_tensors=("final_logits_bias",),
    pretrained_head=CONDITIONAL_GENERATION,
    embeds=False,
    learning_rates=ROBERTA_RATES,
)
