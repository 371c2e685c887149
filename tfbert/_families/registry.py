"""Every family, by the `model_type` in its config.json."""

from tfbert._families.albert import ALBERT
from tfbert._families.bart import BART
from tfbert._families.bert import BERT
from tfbert._families.deberta import DEBERTA
from tfbert._families.distilbert import DISTILBERT
from tfbert._families.electra import ELECTRA
from tfbert._families.modernbert import MODERNBERT
from tfbert._families.mpnet import MPNET
from tfbert._families.roberta import CAMEMBERT, ROBERTA, XLM_ROBERTA
from tfbert._families.rotary_bert import GTE, NOMIC_BERT
from tfbert._families.t5 import MT5, T5

_ALL = (
    BERT,
    ROBERTA,
    XLM_ROBERTA,
    DISTILBERT,
    ELECTRA,
    CAMEMBERT,
    MODERNBERT,
    MPNET,
    DEBERTA,
    ALBERT,
    NOMIC_BERT,
    GTE,
    T5,
    MT5,
    BART,
)
FAMILIES = {family.model_type: family for family in _ALL}
