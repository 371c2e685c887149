"""ELECTRA: BERT's blocks, with embeddings that may be narrower, and a GELU head."""

from dataclasses import replace

from tfbert._families.bert import BERT, bert_settings
from tfbert._families.family import Architecture, Fields

_DEFAULTS = {"hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 1024}


def _settings(fields: Fields) -> Architecture:
    settings = bert_settings(fields.with_defaults(_DEFAULTS))
    narrow = fields.count("embedding_size", 128)
    return replace(
        settings,
        embedding_width=None if narrow == settings.width else narrow,
        head_activation="gelu",
        head_input_dropout=settings.head_dropout,
    )


ELECTRA = BERT.with_modules(
    {
        "embeddings.project": ("electra.embeddings_project",),
        "head.dense": ("classifier.dense",),
        "head.logits": ("classifier.out_proj",),
    },
    architecture="ElectraForSequenceClassification",
    prefix="electra.",
    settings=_settings,
)
