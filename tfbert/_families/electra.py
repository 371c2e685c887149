"""ELECTRA: BERT's blocks, with embeddings that may be narrower, and a GELU head."""

from dataclasses import replace

from tfbert._families.architecture import Architecture, HeadDense
from tfbert._families.bert import (
    DROPOUT_FIELDS,
    bert_body,
    bert_heads,
    classifier_dropout,
    read_bert_config,
)
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family
from tfbert._families.heads import MASKED_LM
from tfbert._families.roberta import ROBERTA

_DEFAULTS = {"hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 1024}


def _read_config(fields: ConfigFields) -> Architecture:
    bert = read_bert_config(fields.with_defaults(_DEFAULTS))
    dense = HeadDense(activation="gelu", input_dropout=classifier_dropout(fields))
    return replace(
        bert,
        embeddings=replace(bert.embeddings, width=fields.count("embedding_size", 128)),
        heads=bert_heads(fields, dense),
    )


ELECTRA = Family(
    model_type="electra",
    class_prefix="Electra",
    tensor_prefix="electra.",
    read_config=_read_config,
    dropout_fields=DROPOUT_FIELDS,
    body={**bert_body("electra."), "embeddings.project": ("electra.embeddings_project",)},
    heads={
        **ROBERTA.heads,
        MASKED_LM: {
            "head.dense": ("generator_predictions.dense",),
            "head.norm": ("generator_predictions.LayerNorm",),
            "head.words": ("generator_lm_head",),
        },
    },
    kerashub_class="Bert",
)
