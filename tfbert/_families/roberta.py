"""RoBERTa, XLM-R and CamemBERT: BERT's blocks, with other positions and another head."""

from dataclasses import replace
from functools import partial

from tfbert._families.bert import BERT, bert_settings
from tfbert._families.family import Architecture, Fields


def _settings(fields: Fields, vocab_size: int) -> Architecture:
    settings = bert_settings(fields, vocab_size, pad_id=1)
    if settings.pad_id is None:
        raise fields.refuse("pad_token_id", "RoBERTa counts its positions from it")
    return replace(settings, positions_follow_pad=True, head_input_dropout=settings.head_dropout)


ROBERTA = BERT.with_modules(
    {"head.dense": ("classifier.dense",), "head.logits": ("classifier.out_proj",)},
    architecture="RobertaForSequenceClassification",
    prefix="roberta.",
    settings=partial(_settings, vocab_size=50265),
)
XLM_ROBERTA = replace(
    ROBERTA,
    architecture="XLMRobertaForSequenceClassification",
    settings=partial(_settings, vocab_size=30522),
)
CAMEMBERT = replace(XLM_ROBERTA, architecture="CamembertForSequenceClassification")
