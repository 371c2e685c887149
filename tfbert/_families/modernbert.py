"""ModernBERT: norms before each part, rotary positions, and mostly local attention."""

from tfbert._families.architecture import (
    Architecture,
    Attention,
    Embeddings,
    FeedForward,
    HeadDense,
    HeadLayers,
    Norm,
    Positions,
    RotaryPositions,
)
from tfbert._families.bert import masked_lm_head
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family
from tfbert._families.heads import (
    MASKED_LM,
    QUESTION_ANSWERING,
    SEQUENCE_CLASSIFICATION,
    TOKEN_CLASSIFICATION,
)
from tfbert._families.weights import Modules

_LOCAL = "sliding_attention"
_GLOBAL = "full_attention"
# The field that older configs give each kind of layer's rotary base in, and its default.
_BASES = {_GLOBAL: ("global_rope_theta", 160_000.0), _LOCAL: ("local_rope_theta", 10_000.0)}
_UNSCALED = (None, "default")


def _read_config(fields: ConfigFields) -> Architecture:
    width = fields.count("hidden_size", 768)
    num_layers = fields.count("num_hidden_layers", 22)
    layer_types = _layer_types(fields, num_layers)
    head = _head(fields, width)
    return Architecture(
        width=width,
        num_layers=num_layers,
        embeddings=Embeddings(
            vocab_size=fields.count("vocab_size", 50368),
            width=width,
            padding_id=fields.pad_id(50283),
            dropout=fields.fraction("embedding_dropout", 0.0),
        ),
        positions=Positions(
            most_tokens=fields.count("max_position_embeddings", 8192),
            rotary=RotaryPositions(bases=tuple(_base(fields, kind) for kind in layer_types)),
        ),
        norm=Norm(
            epsilon=fields.fraction("norm_eps", 1e-5),
            place="before",
            has_bias=bool(fields.get("norm_bias")),
        ),
        attention=_attention(fields, width, layer_types),
        feed_forward=FeedForward(
            width=fields.count("intermediate_size", 1152),
            activation=fields.activation("hidden_activation"),
            output_dropout=0.0,
            inner_dropout=fields.fraction("mlp_dropout", 0.0),
            is_gated=True,
            has_bias=bool(fields.get("mlp_bias")),
        ),
        heads={
            SEQUENCE_CLASSIFICATION: head,
            TOKEN_CLASSIFICATION: head,
            QUESTION_ANSWERING: head,
            **masked_lm_head(fields, _dense(fields)),
        },
        initializer_range=fields.fraction("initializer_range", 0.02),
    )


def _attention(fields: ConfigFields, width: int, layer_types: list[str]) -> Attention:
    num_heads = fields.num_heads("num_attention_heads", width)
    head_width = width // num_heads
    if head_width % 2:
        raise fields.refuse("num_attention_heads", "rotary positions need heads of an even width")
    if fields.get("head_dim") not in (None, head_width):
        raise fields.refuse("head_dim", f"its heads are {head_width} wide")
    window = _window(fields)
    dropout = fields.fraction("attention_dropout", 0.0)
    return Attention(
        num_heads=num_heads,
        head_width=head_width,
        dropout=dropout,
        output_dropout=dropout,
        has_bias=bool(fields.get("attention_bias")),
        windows=tuple(window if kind == _LOCAL else None for kind in layer_types),
    )


def _dense(fields: ConfigFields) -> HeadDense:
    return HeadDense(
        activation=fields.activation("classifier_activation"),
        has_bias=bool(fields.get("classifier_bias")),
        has_norm=True,
    )


def _head(fields: ConfigFields, width: int) -> HeadLayers:
    pools_mean = fields.choice("classifier_pooling", "cls", "mean") == "mean"
    return HeadLayers(
        dropout=fields.fraction("classifier_dropout", 0.0),
        logits_spread=width**-0.5,
        dense=_dense(fields),
        pooling="mean" if pools_mean else "first",
    )


def _layer_types(fields: ConfigFields, layers: int) -> list[str]:
    kinds = fields.get("layer_types")
    if not kinds:
        every = fields.count("global_attn_every_n_layers", 3)
        return [_LOCAL if i % every else _GLOBAL for i in range(layers)]
    known = (_LOCAL, _GLOBAL, "attention")  # the last is an older name for global attention
    if not isinstance(kinds, list) or len(kinds) != layers or any(k not in known for k in kinds):
        raise fields.refuse("layer_types", f"each layer must be {_LOCAL} or {_GLOBAL}")
    return [_LOCAL if kind == _LOCAL else _GLOBAL for kind in kinds]


def _window(fields: ConfigFields) -> int:
    """Return how many tokens a local layer sees on each side.

    `local_attention` counts both sides. `sliding_window` counts one, and wins if both are set.
    """
    if fields.get("sliding_window") is None:
        return fields.count("local_attention", 128) // 2
    return fields.count("sliding_window", 64)


def _base(fields: ConfigFields, kind: str) -> float:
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
    model_type="modernbert",
    class_prefix="ModernBert",
    tensor_prefix="model.",
    read_config=_read_config,
    dropout_fields=("embedding_dropout", "mlp_dropout", "attention_dropout", "classifier_dropout"),
    body={
        "embeddings.tokens": ("model.embeddings.tok_embeddings",),
        "embeddings.norm": ("model.embeddings.norm",),
        "block_{i}.attention.norm": ("model.layers.{i}.attn_norm",),
        "block_{i}.attention.qkv": ("model.layers.{i}.attn.Wqkv",),
        "block_{i}.attention.out": ("model.layers.{i}.attn.Wo",),
        "block_{i}.ffn.norm": ("model.layers.{i}.mlp_norm",),
        "block_{i}.ffn.up": ("model.layers.{i}.mlp.Wi",),
        "block_{i}.ffn.down": ("model.layers.{i}.mlp.Wo",),
        "final.norm": ("model.final_norm",),
    },
    heads={
        SEQUENCE_CLASSIFICATION: _HEAD,
        TOKEN_CLASSIFICATION: _HEAD,
        QUESTION_ANSWERING: _HEAD,
        MASKED_LM: {**_HEAD, "head.words": ("decoder",)},
    },
)
