"""DeBERTa-v2 and v3: BERT's blocks, whose attention also scores tokens against their distances."""

from dataclasses import replace

from tfbert._families.architecture import (
    Architecture,
    Convolution,
    DisentangledPositions,
    HeadDense,
    HeadLayers,
)
from tfbert._families.bert import BERT_HEAD_MODULES, bert_body, read_bert_config
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family
from tfbert._families.heads import (
    MASKED_LM,
    SEQUENCE_CLASSIFICATION,
    TOKEN_CLASSIFICATION,
    HeadClass,
)
from tfbert._families.learning_rates import DEBERTA_RATES

_DEFAULTS = {
    "vocab_size": 128100,
    "hidden_size": 1536,
    "num_hidden_layers": 24,
    "num_attention_heads": 24,
    "intermediate_size": 6144,
    "layer_norm_eps": 1e-7,
}
_ATTENTION = "deberta.encoder.layer.{i}.attention.self"


def _read_config(fields: ConfigFields) -> Architecture:
    fields = fields.with_defaults(_DEFAULTS)
    has_segments = bool(fields.get("type_vocab_size"))
    bert = read_bert_config(fields if has_segments else fields.without("type_vocab_size"))
    usual_widths = {
        "embedding_size": bert.width,
        "pooler_hidden_size": bert.width,
        "attention_head_size": bert.attention.head_width,
    }
    for name, width in usual_widths.items():
        if fields.get(name, width) != width:
            raise fields.refuse(name, f"tfbert needs it to be {width}")
    terms = {"c2p", "p2c"}.intersection(_words(fields, "pos_att_type"))
    return replace(
        bert,
        embeddings=bert.embeddings if has_segments else replace(bert.embeddings, num_segments=0),
        positions=replace(
            bert.positions,
            learned=bert.positions.learned if fields.get("position_biased_input", True) else None,
            disentangled=_disentangled(fields, terms, bert.positions.most_tokens),
        ),
        attention=replace(bert.attention, score_terms=1 + len(terms)),
        convolution=_convolution(fields),
        heads=_heads(fields, bert),
    )


def _words(fields: ConfigFields, name: str) -> list[str]:
    value = fields.get(name) or []
    words = value if isinstance(value, list) else str(value).lower().split("|")
    return [str(word).strip() for word in words]


def _size(fields: ConfigFields, name: str) -> int | None:
    """Return a count, or None for the 0 or -1 that switches its feature off."""
    return None if fields.get(name) in (None, 0, -1) else fields.count(name, 0)


def _disentangled(
    fields: ConfigFields, terms: set[str], most_tokens: int
) -> DisentangledPositions | None:
    if not (fields.get("relative_attention") and terms):
        return None
    if not fields.get("share_att_key"):
        raise fields.refuse("share_att_key", "tfbert needs it on, as in the published models")
    max_distance = _size(fields, "max_relative_positions") or most_tokens
    buckets = _size(fields, "position_buckets")
    if buckets and not 4 <= buckets < 2 * (max_distance - 1):
        raise fields.refuse("position_buckets", f"give 4 to {2 * max_distance - 3}")
    return DisentangledPositions(
        buckets=buckets or max_distance,
        max_distance=max_distance if buckets else None,
        has_norm="layer_norm" in _words(fields, "norm_rel_ebd"),
        scores_queries="c2p" in terms,
        scores_keys="p2c" in terms,
    )


def _convolution(fields: ConfigFields) -> Convolution | None:
    size = _size(fields, "conv_kernel_size")
    if size is None:
        return None
    if size % 2 == 0:
        raise fields.refuse("conv_kernel_size", "it must be odd")
    if fields.count("conv_groups", 1) != 1:
        raise fields.refuse("conv_groups", "tfbert has only one group")
    activation = fields.with_defaults({"conv_act": "tanh"}).activation("conv_act")
    return Convolution(size=size, activation=activation)


def _heads(fields: ConfigFields, bert: Architecture) -> dict[HeadClass, HeadLayers]:
    dropout = bert.embeddings.dropout
    plain = HeadLayers(dropout=dropout, logits_spread=bert.initializer_range)
    pooler = HeadDense(
        activation=fields.activation("pooler_hidden_act"),
        input_dropout=fields.fraction("pooler_dropout", 0.0),
    )
    heads = {
        **bert.heads,
        SEQUENCE_CLASSIFICATION: replace(
            plain, dropout=fields.fraction("cls_dropout", dropout), dense=pooler
        ),
        TOKEN_CLASSIFICATION: plain,
    }
    if not fields.get("legacy", True):  # transformers then has another head
        heads.pop(MASKED_LM, None)
    return heads


DEBERTA = Family(
    model_type="deberta-v2",
    class_prefix="DebertaV2",
    tensor_prefix="deberta.",
    read_config=_read_config,
    dropout_fields=(
        "hidden_dropout_prob",
        "attention_probs_dropout_prob",
        "pooler_dropout",
        "cls_dropout",
    ),
    body={
        **bert_body("deberta."),
        "embeddings.distances": ("deberta.encoder.rel_embeddings",),
        "embeddings.distances.norm": ("deberta.encoder.LayerNorm",),
        "block_{i}.attention.qkv": tuple(
            f"{_ATTENTION}.{part}_proj" for part in ("query", "key", "value")
        ),
        "block_0.convolution": ("deberta.encoder.conv.conv",),
        "block_0.convolution.norm": ("deberta.encoder.conv.LayerNorm",),
    },
    heads={
        **BERT_HEAD_MODULES,
        SEQUENCE_CLASSIFICATION: {"head.dense": ("pooler.dense",), "head.logits": ("classifier",)},
    },
    learning_rates=DEBERTA_RATES,
)
