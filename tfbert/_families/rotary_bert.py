"""nomic-bert and gte: BERT's blocks, with rotary positions and a gated feed-forward part."""

from dataclasses import replace

from tfbert._families.architecture import Architecture, HeadDense, Positions, RotaryPositions
from tfbert._families.bert import DROPOUT_FIELDS, bert_embeddings, bert_heads, read_bert_config
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family
from tfbert._families.heads import (
    MASKED_LM,
    QUESTION_ANSWERING,
    SEQUENCE_CLASSIFICATION,
    TOKEN_CLASSIFICATION,
    HeadClass,
)
from tfbert._families.weights import Modules

_NOMIC_DEFAULTS = {
    "vocab_size": 30528,
    "hidden_act": "silu",
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "max_position_embeddings": 2048,
    "rope_theta": 1000.0,
}
_GTE_DEFAULTS = {
    "vocab_size": 250048,
    "attention_probs_dropout_prob": 0.0,
    "max_position_embeddings": 8192,
    "type_vocab_size": 1,
    "pad_token_id": 1,
    "rope_theta": 160_000.0,
}
# Only nomic's own code read these. transformers ignores them, but weights depend on them.
_NOMIC_SWITCHES = (
    "prenorm",
    "parallel_block",
    "causal",
    "use_rms_norm",
    "moe_every_n_layers",
    "rotary_emb_interleaved",
    "rotary_emb_scale_base",
    "qkv_proj_bias",
    "mlp_fc1_bias",
    "mlp_fc2_bias",
)


def _read_config(fields: ConfigFields, masked_lm_activation: str) -> Architecture:
    has_segments = fields.get("type_vocab_size") != 0
    fields = fields.without("position_embedding_type")
    bert = read_bert_config(fields if has_segments else fields.without("type_vocab_size"))
    head_width = bert.attention.head_width
    if head_width % 2:
        raise fields.refuse("num_attention_heads", "rotary positions need heads of an even width")
    if fields.get("head_dim") not in (None, head_width):
        raise fields.refuse("head_dim", f"its heads are {head_width} wide")
    heads = bert_heads(fields, HeadDense(activation="tanh"), masked_lm_activation)
    del heads[QUESTION_ANSWERING]
    rotary = _rotary_positions(fields, bert.num_layers)
    return replace(
        bert,
        embeddings=bert.embeddings if has_segments else replace(bert.embeddings, num_segments=0),
        positions=Positions(most_tokens=bert.positions.most_tokens, rotary=rotary),
        feed_forward=replace(bert.feed_forward, is_gated=True),
        heads=heads,
    )


def _rotary_positions(fields: ConfigFields, layers: int) -> RotaryPositions:
    name = "rope_scaling" if fields.get("rope_scaling") else "rope_parameters"
    rope = fields.get(name) or {}
    kind = rope.get("rope_type", rope.get("type", "default")) if isinstance(rope, dict) else None
    # Dynamic scaling begins only past the model's positions, where no text reaches.
    if kind not in ("default", "linear", "dynamic"):
        raise fields.refuse(name, "tfbert has the types default, linear and dynamic")
    own = fields.overridden(rope)
    stretch = own.number("factor", 1, least=1) if kind == "linear" else 1.0
    return RotaryPositions(bases=(own.number("rope_theta", 1, least=1),) * layers, stretch=stretch)


def _read_nomic_config(fields: ConfigFields) -> Architecture:
    fields = fields.with_defaults(_NOMIC_DEFAULTS)
    fields.refuse_if_set(*_NOMIC_SWITCHES)
    model = _read_config(fields, fields.activation("hidden_act"))
    assert model.positions.rotary
    as_read = {
        "n_layer": model.num_layers,
        "n_head": model.attention.num_heads,
        "layer_norm_epsilon": model.norm.epsilon,
        "rotary_emb_base": model.positions.rotary.bases[0],
        "rotary_emb_fraction": 1,
        "activation_function": {"silu": "swiglu", "gelu": "geglu"}.get(
            model.feed_forward.activation
        ),
    }
    for name, value in as_read.items():
        if fields.get(name, value) != value:
            raise fields.refuse(name, f"transformers ignores that field and takes {value}")
    return replace(
        model,
        attention=replace(model.attention, has_bias=False),
        feed_forward=replace(model.feed_forward, has_bias=False),
    )


def _read_gte_config(fields: ConfigFields) -> Architecture:
    fields.refuse_if_set("logn_attention_scale")
    fields.choice("layer_norm_type", "layer_norm")
    model = _read_config(fields.with_defaults(_GTE_DEFAULTS), "gelu")
    dropout = model.feed_forward.output_dropout
    return replace(
        model, feed_forward=replace(model.feed_forward, lacks_up_bias=True, inner_dropout=dropout)
    )


def _body(prefix: str) -> Modules:
    layer = prefix + "layers.{i}"
    return {
        **bert_embeddings(prefix),
        "block_{i}.attention.qkv": tuple(f"{layer}.self_attn.{part}_proj" for part in "qkv"),
        "block_{i}.attention.out": (f"{layer}.self_attn.o_proj",),
        "block_{i}.attention.norm": (f"{layer}.post_attention_layernorm",),
        "block_{i}.ffn.up": (f"{layer}.mlp.gate_proj", f"{layer}.mlp.up_proj"),
        "block_{i}.ffn.down": (f"{layer}.mlp.down_proj",),
        "block_{i}.ffn.norm": (f"{layer}.post_mlp_layernorm",),
    }


def _heads(prefix: str, before_words: str, words: str) -> dict[HeadClass, Modules]:
    return {
        SEQUENCE_CLASSIFICATION: {
            "head.dense": (f"{prefix}pooler.dense",),
            "head.logits": ("classifier",),
        },
        TOKEN_CLASSIFICATION: {"head.logits": ("classifier",)},
        MASKED_LM: {
            "head.dense": (f"{before_words}.dense",),
            "head.norm": (f"{before_words}.layer_norm",),
            "head.words": (words,),
        },
    }


_QKV = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
NOMIC_BERT = Family(
    model_type="nomic_bert",
    class_prefix="NomicBert",
    tensor_prefix="nomic_bert.",
    read_config=_read_nomic_config,
    dropout_fields=DROPOUT_FIELDS,
    body=_body("nomic_bert."),
    heads=_heads("nomic_bert.", "cls.predictions.transform", "cls.predictions"),
    published_names={
        r"encoder\.layers": ("layers",),
        "emb_ln": ("embeddings.LayerNorm",),
        r"\battn\.Wqkv": _QKV,
        r"\battn\.out_proj": ("self_attn.o_proj",),
        "fc11": ("up_proj",),
        "fc12": ("gate_proj",),
        "fc2": ("down_proj",),
        "norm1": ("post_attention_layernorm",),
        "norm2": ("post_mlp_layernorm",),
    },
    had_remote_code=True,
)
GTE = Family(
    model_type="gte",
    class_prefix="Gte",
    tensor_prefix="gte.",
    read_config=_read_gte_config,
    dropout_fields=DROPOUT_FIELDS,
    body=_body("gte."),
    heads=_heads("gte.", "lm_head", "lm_head.decoder"),
    published_names={
        r"^new\.": ("",),
        r"encoder\.layer\b": ("layers",),
        r"attention\.qkv_proj": _QKV,
        r"attention\.o_proj": ("self_attn.o_proj",),
        "up_gate_proj": ("up_proj", "gate_proj"),
        "attn_ln": ("post_attention_layernorm",),
        "mlp_ln": ("post_mlp_layernorm",),
        r"lm_head\.norm": ("lm_head.layer_norm",),
    },
    had_remote_code=True,
)
