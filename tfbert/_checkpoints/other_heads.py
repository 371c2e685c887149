"""Names for the heads that a checkpoint may have and tfbert does not."""

from collections.abc import Collection, Mapping
from typing import Any

from tfbert._base.errors import listing
from tfbert._checkpoints.sentence_files import SETFIT_HEAD

_MASKED_WORDS = "masked language modelling"
_BY_CLASS_ENDING = {
    "ForQuestionAnswering": "question answering",
    "ForMaskedLM": _MASKED_WORDS,
    "ForMultipleChoice": "multiple choice",
    "ForPreTraining": "pre-training",
    "ForNextSentencePrediction": "next sentence prediction",
    "ForCausalLM": "causal language modelling",
    "LMHeadModel": "causal language modelling",
    "T5ForSequenceClassification": "classifying texts with T5",
    "T5ForTokenClassification": "tagging with T5",
}
_BY_TENSOR_PREFIX = {
    "qa_outputs.": "question answering",
    "cls.predictions.": _MASKED_WORDS,
    "lm_head.dense.": _MASKED_WORDS,
    "vocab_projector.": _MASKED_WORDS,
    "discriminator_predictions.": "pre-training",
}


def other_head(
    config: Mapping[str, Any], tensors: Collection[str], files: Collection[str]
) -> str | None:
    """Name the checkpoint's head, as in "a head for multiple choice", if tfbert cannot run it.

    `tensors` and `files` are the names of the checkpoint's tensors and of its files.
    """
    classes = config.get("architectures") or []
    name = listing(classes if isinstance(classes, list) else [classes])
    if name == "T5WithLMHeadModel":  # the old name of T5ForConditionalGeneration
        return None
    is_classifier = "Sequence" in name or "Token" in name
    if SETFIT_HEAD in files:
        return f"SetFit's classifier ({SETFIT_HEAD})"
    if "modules.json" in files and not is_classifier:
        return "a pooling head for sentence embeddings (sentence-transformers)"
    for ending, purpose in _BY_CLASS_ENDING.items():
        if name.endswith(ending):
            return f"a head for {purpose} ({name})"
    if is_classifier or (not name and any(tensor.startswith("classifier.") for tensor in tensors)):
        return None
    if "For" in name and not name.endswith("ForConditionalGeneration"):
        return f"a custom head ({name})"
    for prefix, purpose in _BY_TENSOR_PREFIX.items():
        if any(tensor.startswith(prefix) for tensor in tensors):
            return f"a head for {purpose}"
    return None
