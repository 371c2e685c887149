"""MPNet: BERT's blocks and RoBERTa's positions, with a relative bias on attention as well."""

from dataclasses import replace

from tfbert._families.architecture import (
    Architecture,
    HeadDense,
    HeadLayers,
    LearnedPositions,
    Positions,
    RelativePositions,
)
from tfbert._families.bert import bert_body, bert_heads, read_bert_config
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family
from tfbert._families.heads import SEQUENCE_CLASSIFICATION, TOKEN_CLASSIFICATION
from tfbert._families.roberta import ROBERTA

# transformers fixes these in its code, whatever the config says.
_PADDING_ID = 1
_RELATIVE = RelativePositions(buckets=32, max_distance=128)
_ATTENTION = "mpnet.encoder.layer.{i}.attention"


def _read_config(fields: ConfigFields) -> Architecture:
    if fields.count("relative_attention_num_buckets", _RELATIVE.buckets) != _RELATIVE.buckets:
        raise fields.refuse("relative_attention_num_buckets", "MPNet always has 32")
    bert = read_bert_config(fields.with_defaults({"vocab_size": 30527}))
    rows = fields.count("max_position_embeddings", 512)
    learned = LearnedPositions(rows=rows, padding_id=_PADDING_ID)
    dropout = bert.embeddings.dropout
    head = HeadLayers(dropout=dropout, logits_spread=bert.initializer_range)
    dense = HeadDense(activation="tanh", input_dropout=dropout)
    return replace(
        bert,
        embeddings=replace(bert.embeddings, padding_id=_PADDING_ID, num_segments=0),
        positions=Positions(most_tokens=learned.most_tokens, learned=learned, relative=_RELATIVE),
        heads={
            **bert_heads(fields, dense),
            SEQUENCE_CLASSIFICATION: replace(head, dense=dense),
            TOKEN_CLASSIFICATION: head,
        },
    )


MPNET = Family(
    model_type="mpnet",
    class_prefix="MPNet",
    tensor_prefix="mpnet.",
    read_config=_read_config,
    dropout_fields=("hidden_dropout_prob", "attention_probs_dropout_prob"),
    body={
        **bert_body("mpnet."),
        "embeddings.relative": ("mpnet.encoder.relative_attention_bias",),
        "block_{i}.attention.qkv": tuple(f"{_ATTENTION}.attn.{part}" for part in "qkv"),
        "block_{i}.attention.out": (f"{_ATTENTION}.attn.o",),
        "block_{i}.attention.norm": (f"{_ATTENTION}.LayerNorm",),
    },
    heads=ROBERTA.heads,
    learning_rates=ROBERTA.learning_rates,
)
