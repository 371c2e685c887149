"""ModernBERT: norms before each part, rotary positions, and mostly local attention."""

from tfbert._families.family import Architecture, Family, Fields, Modules

_LOCAL, _GLOBAL = "sliding_attention", "full_attention"
_BASES = {_GLOBAL: ("global_rope_theta", 160_000.0), _LOCAL: ("local_rope_theta", 10_000.0)}
_UNSCALED = (None, "default")
_BIASES = {
    "attention_bias": ("qkv", "out"),
    "mlp_bias": ("up", "down"),
    "norm_bias": ("norm",),
    "classifier_bias": ("dense",),
}


def _settings(fields: Fields) -> Architecture:
    width, layers = fields.count("hidden_size", 768), fields.count("num_hidden_layers", 22)
    kinds = _layer_types(fields, layers)
    heads = fields.heads("num_attention_heads", width)
    if width // heads % 2:
        raise fields.refuse("num_attention_heads", "rotary positions need heads of an even width")
    if fields.get("head_dim") not in (None, width // heads):
        raise fields.refuse("head_dim", f"its heads are {width // heads} wide")
    window = _window(fields)
    attention_dropout = fields.share("attention_dropout", 0.0)
    return Architecture(
        vocab_size=fields.count("vocab_size", 50368),
        width=width,
        num_layers=layers,
        num_heads=heads,
        ffn_width=fields.count("intermediate_size", 1152),
        num_positions=fields.count("max_position_embeddings", 8192),
        num_segments=0,
        pad_id=fields.pad_id(50283),
        activation=fields.activation("hidden_activation"),
        norm_epsilon=fields.share("norm_eps", 1e-5),
        initializer_range=fields.share("initializer_range", 0.02),
        hidden_dropout=0.0,
        embedding_dropout=fields.share("embedding_dropout", 0.0),
        inner_dropout=fields.share("mlp_dropout", 0.0),
        attention_dropout=attention_dropout,
        attention_output_dropout=attention_dropout,
        head_activation=fields.activation("classifier_activation"),
        head_input_dropout=0.0,
        head_dropout=fields.share("classifier_dropout", 0.0),
        norm_first=True,
        gated=True,
        unbiased=tuple(k for name, some in _BIASES.items() if not fields.get(name) for k in some),
        rotary_bases=tuple(_base(fields, kind) for kind in kinds),
        reaches=tuple(window if kind == _LOCAL else None for kind in kinds),
        pools_mean=fields.choice("classifier_pooling", "cls", "mean") == "mean",
    )


def _layer_types(fields: Fields, layers: int) -> list[str]:
    kinds = fields.get("layer_types")
    if not kinds:
        every = fields.count("global_attn_every_n_layers", 3)
        return [_LOCAL if i % every else _GLOBAL for i in range(layers)]
    known = (_LOCAL, _GLOBAL, "attention")  # the last is an older name for global attention
    if not isinstance(kinds, list) or len(kinds) != layers or any(k not in known for k in kinds):
        raise fields.refuse("layer_types", f"each layer must be {_LOCAL} or {_GLOBAL}")
    return [_LOCAL if kind == _LOCAL else _GLOBAL for kind in kinds]


def _window(fields: Fields) -> int:
    """Return how many tokens a local layer sees on each side.

    `local_attention` counts both sides. `sliding_window` counts one, and wins if both are set.
    """
    if fields.get("sliding_window") is None:
        return fields.count("local_attention", 128) // 2
    return fields.count("sliding_window", 64)


def _base(fields: Fields, kind: str) -> float:
    """Return the base of the rotary positions in one kind of layer."""
    unscaled_only = "tfbert has only unscaled rotary positions"
    by_kind = fields.get("rope_parameters") or {}
    if not isinstance(by_kind, dict):
        raise fields.refuse("rope_parameters", unscaled_only)
    source, usual = _BASES[kind]
    base = fields.get(source, usual)
    # transformers lays rope_scaling over the parameters of both kinds.
    overrides = {"rope_parameters": by_kind.get(kind), "rope_scaling": fields.get("rope_scaling")}
    for name, own in overrides.items():
        if not own:
            continue
        if not isinstance(own, dict) or own.get("rope_type", own.get("type")) not in _UNSCALED:
            raise fields.refuse(name, unscaled_only)
        if "rope_theta" in own:
            source = name
            base = own["rope_theta"]
    if type(base) not in (int, float) or not base > 1:
        raise fields.refuse(source, "a base must be over 1")
    return float(base)


_HEAD: Modules = {
    "head.dense": ("head.dense",),
    "head.norm": ("head.norm",),
    "head.logits": ("classifier",),
}
MODERNBERT = Family(
    architecture="ModernBertForSequenceClassification",
    prefix="model.",
    settings=_settings,
    dropout_fields=("embedding_dropout", "mlp_dropout", "attention_dropout", "classifier_dropout"),
    modules={
        "embeddings.tokens": ("model.embeddings.tok_embeddings",),
        "embeddings.norm": ("model.embeddings.norm",),
        "block_{i}.attention.norm": ("model.layers.{i}.attn_norm",),
        "block_{i}.attention.qkv": ("model.layers.{i}.attn.Wqkv",),
        "block_{i}.attention.out": ("model.layers.{i}.attn.Wo",),
        "block_{i}.ffn.norm": ("model.layers.{i}.mlp_norm",),
        "block_{i}.ffn.up": ("model.layers.{i}.mlp.Wi",),
        "block_{i}.ffn.down": ("model.layers.{i}.mlp.Wo",),
        "final.norm": ("model.final_norm",),
        **_HEAD,
    },
    token_head=_HEAD,
    exceptions=lambda settings: {"block_0.attention.norm": ()},  # the embeddings' norm serves
    logits_spread=lambda settings: settings.width**-0.5,
)
