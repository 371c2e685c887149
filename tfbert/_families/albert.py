"""ALBERT: one of BERT's blocks, applied again and again, on narrow embeddings."""

from dataclasses import replace

from tfbert._families.architecture import Architecture
from tfbert._families.bert import BERT, bert_embeddings, read_bert_config
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family
from tfbert._families.heads import MASKED_LM, SEQUENCE_CLASSIFICATION
from tfbert._families.learning_rates import ROBERTA_RATES

_DEFAULTS = {
    "vocab_size": 30000,
    "hidden_size": 4096,
    "num_attention_heads": 64,
    "intermediate_size": 16384,
    "hidden_act": "gelu_new",
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "classifier_dropout_prob": 0.1,
}
_LAYER = "albert.encoder.albert_layer_groups.0.albert_layers.0"


def _read_config(fields: ConfigFields) -> Architecture:
    for name in ("num_hidden_groups", "inner_group_num"):
        if fields.count(name, 1) != 1:
            raise fields.refuse(name, "tfbert shares one block among all layers")
    fields = fields.with_defaults(_DEFAULTS)
    fields = fields.overridden({"classifier_dropout": fields.get("classifier_dropout_prob")})
    bert = read_bert_config(fields)
    width = fields.count("embedding_size", 128)
    return replace(
        bert,
        embeddings=replace(bert.embeddings, width=width, is_always_projected=True),
        feed_forward=replace(bert.feed_forward, output_dropout=0.0),
        shares_layers=True,
    )


ALBERT = Family(
    model_type="albert",
    class_prefix="Albert",
    tensor_prefix="albert.",
    read_config=_read_config,
    dropout_fields=(
        "hidden_dropout_prob",
        "attention_probs_dropout_prob",
        "classifier_dropout_prob",
    ),
    body={
        **bert_embeddings("albert."),
        "embeddings.project": ("albert.encoder.embedding_hidden_mapping_in",),
        "block_{i}.attention.qkv": (
            f"{_LAYER}.attention.query",
            f"{_LAYER}.attention.key",
            f"{_LAYER}.attention.value",
        ),
        "block_{i}.attention.out": (f"{_LAYER}.attention.dense",),
        "block_{i}.attention.norm": (f"{_LAYER}.attention.LayerNorm",),
        "block_{i}.ffn.up": (f"{_LAYER}.ffn",),
        "block_{i}.ffn.down": (f"{_LAYER}.ffn_output",),
        "block_{i}.ffn.norm": (f"{_LAYER}.full_layer_layer_norm",),
    },
    heads={
        **BERT.heads,
        SEQUENCE_CLASSIFICATION: {"head.dense": ("albert.pooler",), "head.logits": ("classifier",)},
        MASKED_LM: {
            "head.dense": ("predictions.dense",),
            "head.norm": ("predictions.LayerNorm",),
            "head.words": ("predictions",),
        },
    },
    pooler="pooler",
    learning_rates=ROBERTA_RATES,
)
