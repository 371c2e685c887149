"""What stands in for the parts that an old or bare checkpoint lacks."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from tfbert._checkpoints.folder import ModelFolder
from tfbert._checkpoints.formats.stored import Stored
from tfbert._checkpoints.preset import Preset
from tfbert._checkpoints.sentence_files import CROSS_ENCODER, sentence_kind
from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._checkpoints.tokenizer_fit import lower_cases
from tfbert._families.family import Family
from tfbert._families.heads import SEQUENCE_CLASSIFICATION, TOKEN_CLASSIFICATION


def guess_model_type(config: dict[str, Any], families: Mapping[str, Family]) -> str | None:
    """Guess the type of a config from before 2020. A wrong guess fails on the tensors' names."""
    named = re.match(r"\['(?:TF)?(\w+?)(?:For|Model)", str(config.get("architectures")))
    if named:
        by_prefix = {family.class_prefix: name for name, family in families.items()}
        return by_prefix.get(named[1], named[1].lower())
    return "bert" if config.get("type_vocab_size") == 2 else None


def assumptions(
    model_folder: ModelFolder,
    config: dict[str, Any],
    family: Family,
    stored: Mapping[str, Stored],
    tokenizer: CheckpointTokenizer,
) -> Iterator[str]:
    if SEQUENCE_CLASSIFICATION not in family.heads:
        return
    dense = family.heads[SEQUENCE_CLASSIFICATION]["head.dense"][0] + ".weight"
    logits = family.logits_tensor(SEQUENCE_CLASSIFICATION)
    if "model_type" not in model_folder.config():
        yield f"the config names no model_type, so it is taken as {config['model_type']}"
    if isinstance(model_folder, Preset):
        yield "a KerasHub preset: its text is tokenized by transformers' rules for its vocabulary"
        if logits in stored:
            yield "the preset names no labels, so they are LABEL_0, LABEL_1 and so on"
    elif not config.get("architectures"):
        kind = "a classifier of whole texts" if logits in stored else "an encoder with no head"
        yield f"the config names no architectures, so by its tensors it is taken as {kind}"
    if not (model_folder.tokenizer_folder() / "tokenizer_config.json").is_file():
        case = "is lower-cased" if lower_cases(tokenizer.cut_at(None)) else "keeps its capitals"
        yield f"there is no tokenizer_config.json, so text {case}, with the usual special tokens"
    is_tagger = family.stored_head(config) == TOKEN_CLASSIFICATION
    has_modules = sentence_kind(model_folder.folder) == CROSS_ENCODER
    if "pooler" in dense and dense not in stored and not (is_tagger or has_modules):
        yield "there is no pooler, so a head for whole texts gets a new one"
