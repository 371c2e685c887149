"""transformers' classes of model, each of which puts another head on a family's layers."""

from dataclasses import dataclass
from enum import Enum


class Axis(Enum):
    """What each row of a head's logits stands for."""

    EXAMPLE = "example"
    TOKEN = "token"
    TARGET_TOKEN = "target token"


@dataclass(frozen=True)
class HeadClass:
    suffix: str  # of the class's name, as in BertForSequenceClassification
    keyword: str  # by which a config's `architectures` shows it, in custom classes too
    axis: Axis
    purpose: str  # for messages: "the head ..."


SEQUENCE_CLASSIFICATION = HeadClass(
    "ForSequenceClassification", "Sequence", Axis.EXAMPLE, "labels whole texts"
)
TOKEN_CLASSIFICATION = HeadClass("ForTokenClassification", "Token", Axis.TOKEN, "labels words")
QUESTION_ANSWERING = HeadClass(
    "ForQuestionAnswering", "QuestionAnswering", Axis.TOKEN, "finds answers"
)
MASKED_LM = HeadClass("ForMaskedLM", "MaskedLM", Axis.TOKEN, "fills masks")
CONDITIONAL_GENERATION = HeadClass(
    "ForConditionalGeneration", "Generation", Axis.TARGET_TOKEN, "writes text"
)
# sentence-transformers' modules, which lie beside a bare model.
EMBEDDING = HeadClass("Model", "Model", Axis.EXAMPLE, "embeds texts")
