"""RoBERTa, XLM-R and CamemBERT: BERT's blocks, with other positions and another head."""

from dataclasses import replace
from functools import partial

from tfbert._families.architecture import Architecture, HeadDense, LearnedPositions, Positions
from tfbert._families.bert import (
    BERT_HEAD_MODULES,
    DROPOUT_FIELDS,
    bert_body,
    bert_heads,
    classifier_dropout,
    read_bert_config,
)
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family
from tfbert._families.heads import MASKED_LM, SEQUENCE_CLASSIFICATION
from tfbert._families.learning_rates import ROBERTA_RATES


def _read_config(fields: ConfigFields, vocab_size: int) -> Architecture:
    fields = fields.with_defaults({"vocab_size": vocab_size, "pad_token_id": 1})
    bert = read_bert_config(fields)
    padding_id = bert.embeddings.padding_id
    if padding_id is None:
        raise fields.refuse("pad_token_id", "RoBERTa counts its positions from it")
    rows = fields.count("max_position_embeddings", 512)
    positions = LearnedPositions(rows=rows, padding_id=padding_id)
    dense = HeadDense(activation="tanh", input_dropout=classifier_dropout(fields))
    return replace(
        bert,
        positions=Positions(most_tokens=positions.most_tokens, learned=positions),
        heads=bert_heads(fields, dense),
    )


ROBERTA = Family(
    model_type="roberta",
    class_prefix="Roberta",
    tensor_prefix="roberta.",
    read_config=partial(_read_config, vocab_size=50265),
    dropout_fields=DROPOUT_FIELDS,
    body=bert_body("roberta."),
    heads={
        **BERT_HEAD_MODULES,
        SEQUENCE_CLASSIFICATION: {
            "head.dense": ("classifier.dense",),
            "head.logits": ("classifier.out_proj",),
        },
        MASKED_LM: {
            "head.dense": ("lm_head.dense",),
            "head.norm": ("lm_head.layer_norm",),
            "head.words": ("lm_head",),
        },
    },
    learning_rates=ROBERTA_RATES,
    kerashub_class="Roberta",
)
XLM_ROBERTA = replace(
    ROBERTA,
    model_type="xlm-roberta",
    class_prefix="XLMRoberta",
    read_config=partial(_read_config, vocab_size=30522),
    kerashub_class="XLMRoberta",
)
CAMEMBERT = replace(
    XLM_ROBERTA, model_type="camembert", class_prefix="Camembert", kerashub_class="Roberta"
)
