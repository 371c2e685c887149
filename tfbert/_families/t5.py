"""T5 1.0, and 1.1 with Flan: an encoder and a decoder, with relative positions and no biases."""

from tfbert._families.family import Architecture, Decoder, Family, Fields, Modules

_ENCODER, _DECODER = "encoder.block.{i}.layer", "decoder.block.{i}.layer"
_LONGEST = 8192  # positions are relative, so memory is the only limit


def _settings(fields: Fields) -> Architecture:
    dropout = fields.share("dropout_rate", 0.1)
    # The decoder's depth defaults to num_layers itself, even where its alias sets the encoder's.
    has_own_depth = fields.get("num_decoder_layers") is not None
    decoder_layers = fields.count("num_decoder_layers" if has_own_depth else "num_layers", 6)
    kind = str(fields.get("feed_forward_proj", "relu"))
    # transformers reads gated-gelu as the tanh form.
    activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    is_tied = fields.get("tie_word_embeddings") is not False
    pad = fields.pad_id(0) or 0
    buckets = fields.count("relative_attention_num_buckets", 32)
    distance = fields.count("relative_attention_max_distance", 128)
    if not 4 <= buckets < 2 * distance:
        raise fields.refuse("relative_attention_num_buckets", f"give 4 to {2 * distance - 1}")
    return Architecture(
        vocab_size=fields.count("vocab_size", 32128),
        width=fields.count(fields.spelling("d_model", "hidden_size"), 512),
        num_layers=fields.count(fields.spelling("num_layers", "num_hidden_layers"), 6),
        num_heads=fields.count(fields.spelling("num_heads", "num_attention_heads"), 8),
        own_head_width=fields.count(fields.spelling("d_kv", "head_dim"), 64),
        ffn_width=fields.count("d_ff", 2048),
        num_positions=_LONGEST,
        num_segments=0,
        pad_id=None,  # its row learns like any other
        activation=fields.with_defaults({"dense_act_fn": activation}).activation("dense_act_fn"),
        norm_epsilon=fields.share("layer_norm_epsilon", 1e-6),
        initializer_range=0.0,
        hidden_dropout=dropout,
        inner_dropout=dropout,
        attention_dropout=dropout,
        attention_output_dropout=dropout,
        head_activation="",
        head_input_dropout=0.0,
        head_dropout=0.0,
        norm_first=True,
        gated=bool(fields.get("is_gated_act", kind.startswith("gated-"))),
        unbiased=("qkv", "query", "kv", "out", "up", "down", "norm", "logits"),
        decoder=Decoder(
            num_layers=decoder_layers,
            buckets=buckets,
            distance=distance,
            start_id=fields.token_id("decoder_start_token_id", pad),
            end_id=fields.token_id("eos_token_id", 1),
            pad_id=pad,
            scales_output=bool(fields.get("scale_decoder_outputs", is_tied)),
            is_tied=is_tied,
        ),
    )


def _stack(ours: str, theirs: str, ffn: int) -> Modules:
    return {
        f"{ours}.attention.norm": (f"{theirs}.0.layer_norm",),
        f"{ours}.attention.qkv": tuple(f"{theirs}.0.SelfAttention.{part}" for part in "qkv"),
        f"{ours}.attention.out": (f"{theirs}.0.SelfAttention.o",),
        f"{ours}.ffn.norm": (f"{theirs}.{ffn}.layer_norm",),
        f"{ours}.ffn.up": (f"{theirs}.{ffn}.DenseReluDense.wi",),
        f"{ours}.ffn.down": (f"{theirs}.{ffn}.DenseReluDense.wo",),
    }


def _exceptions(settings: Architecture) -> Modules:
    assert settings.decoder
    found: dict[str, tuple[str, ...]] = {"head.logits": ()} if settings.decoder.is_tied else {}
    for layer in ("block_{i}.ffn.up", "decoder_{i}.ffn.up") if settings.gated else ():
        found[layer] = tuple(f"{T5.modules[layer][0]}_{half}" for half in "01")
    return found


T5: Family = Family(
    architecture="T5ForConditionalGeneration",
    prefix="",
    settings=_settings,
    dropout_fields=("dropout_rate",),
    modules={
        "embeddings.tokens": ("shared",),
        "embeddings.relative": ("encoder.block.0.layer.0.SelfAttention.relative_attention_bias",),
        **_stack("block_{i}", _ENCODER, 1),
        "final.norm": ("encoder.final_layer_norm",),
        "targets.relative": ("decoder.block.0.layer.0.SelfAttention.relative_attention_bias",),
        **_stack("decoder_{i}", _DECODER, 2),
        "decoder_{i}.cross.norm": (f"{_DECODER}.1.layer_norm",),
        "decoder_{i}.cross.query": (f"{_DECODER}.1.EncDecAttention.q",),
        "decoder_{i}.cross.kv": tuple(f"{_DECODER}.1.EncDecAttention.{part}" for part in "kv"),
        "decoder_{i}.cross.out": (f"{_DECODER}.1.EncDecAttention.o",),
        "last.norm": ("decoder.final_layer_norm",),
        "head.logits": ("lm_head",),
    },
    exceptions=_exceptions,
)
