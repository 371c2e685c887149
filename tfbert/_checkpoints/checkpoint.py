"""A checkpoint, opened and checked. One loader serves a hub id, a folder and a run."""

import json
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from tfbert._checkpoints.bert import BERT
from tfbert._checkpoints.distilbert import DISTILBERT
from tfbert._checkpoints.family import Family, Fields, Settings
from tfbert._checkpoints.hub import download, local_folder
from tfbert._checkpoints.roberta import ROBERTA, XLM_ROBERTA
from tfbert._checkpoints.tokenizer import CheckpointTokenizer, open_tokenizer
from tfbert._checkpoints.tokenizer_fit import check_fit
from tfbert._checkpoints.weights import Stored, list_tensors
from tfbert._config import require_format
from tfbert._errors import TfbertError, first_line, listing

FAMILIES = {"bert": BERT, "roberta": ROBERTA, "xlm-roberta": XLM_ROBERTA, "distilbert": DISTILBERT}
FORMAT_VERSION = 1  # of the `tfbert` entry in config.json
_USUAL_LENGTH = 512


@dataclass(frozen=True)
class Usage:
    """How a model was trained, so that `evaluate` and `predict` read data in the same way."""

    max_length: int | None = None
    text: list[str] = field(default_factory=list)
    label: list[str] = field(default_factory=list)
    columns: int | None = None  # in the training file
    numbered_labels: bool = False
    reading: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    source: str  # as the user named it
    folder: Path
    config: dict[str, Any]
    family: Family
    settings: Settings
    stored: dict[str, Stored]  # by the name that the family's classifier gives each tensor
    tokenizer: CheckpointTokenizer
    usage: Usage

    @property
    def head(self) -> tuple[str, ...] | None:
        """The labels of the trained classifier, if there is one."""
        weight = self.stored.get(self.family.modules["head.logits"][0] + ".weight")
        kinds = self.config.get("architectures") or ["ForSequenceClassification"]
        # A tagger's or a multiple-choice head has the same tensor names and another meaning.
        if weight is None or not weight.shape or not any("Sequence" in str(k) for k in kinds):
            return None
        count = weight.shape[0]
        names = self.config.get("id2label") or {str(i): f"LABEL_{i}" for i in range(count)}
        if not isinstance(names, dict) or set(names) != {str(i) for i in range(count)}:
            raise TfbertError(
                f"the head of {self.source} has {count} outputs, which id2label in its config.json "
                f"does not match. Give it a name for each of 0 to {count - 1}."
            )
        labels = tuple(str(names[str(i)]) for i in range(count))
        if len(set(labels)) < count:
            raise TfbertError(
                f"id2label of {self.source} repeats a name. Give each output its own."
            )
        return labels

    def max_length(self, asked: int | None, pairs: bool = False) -> int:
        most = self.settings.most_tokens
        length = asked or min(most, _USUAL_LENGTH)
        if length > most:
            raise TfbertError(
                f"max_length is {length}, but {self.source} has positions for {most} tokens. "
                f"Set --max-length to {most} or less."
            )
        least = self.tokenizer.cut_at(None).num_special_tokens_to_add(pairs) + 1 + pairs
        if length < least:
            raise TfbertError(
                f"max_length {length} leaves no room for text beside the special tokens. "
                f"Set --max-length to {least} or more."
            )
        if pairs and self.settings.reads_segments and self.settings.num_segments == 1:
            raise TfbertError(
                f"the tokenizer of {self.source} marks a pair's second text, but its weights have "
                "one segment (type_vocab_size). Use one text column, or another checkpoint."
            )
        return length

    def with_dropout(self, rate: float | None) -> "Checkpoint":
        if rate is None:
            return self
        config = self.config | dict.fromkeys(self.family.dropout_fields, rate)
        settings = self.family.settings(Fields(config, self.source))
        settings = replace(settings, reads_segments=self.settings.reads_segments)
        return replace(self, config=config, settings=settings)


def open_checkpoint(model: str) -> Checkpoint:
    local = local_folder(model)
    folder = local or download(model, lambda path: _read_config(path, model))
    config, family, settings = _read_config(folder / "config.json", model)
    usage = _usage(config, folder / "config.json")
    stored = {_classifier_name(t.name, family): t for t in list_tensors(folder, model)}
    _require_encoder(family, settings, stored, model)
    tokenizer = open_tokenizer(folder, config, model)
    # Published pairs belong together, and a run's was checked when it was trained.
    trusted = local is None or "tfbert" in config or bool(config.get("trust_tokenizer"))
    check_fit(tokenizer, settings, config, model, trusted)
    settings = replace(settings, reads_segments=tokenizer.gives_segments)
    return Checkpoint(model, folder, config, family, settings, stored, tokenizer, usage)


def _read_config(path: Path, source: str) -> tuple[dict[str, Any], Family, Settings]:
    try:
        config = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise TfbertError(
            f"{path} is damaged ({first_line(error)}). Download or copy the checkpoint again."
        ) from None
    kind = config.get("model_type")
    if kind is None:
        raise TfbertError(
            f"the config.json of {source} names no model_type. Add one of {listing(FAMILIES)}."
        )
    if str(kind) not in FAMILIES:
        raise TfbertError(
            f"{source} has the model type {kind!r}, which tfbert does not support. "
            f"Choose a model of one of these types: {listing(FAMILIES)}."
        )
    checked = Fields(config, source)
    checked.refuse_unsupported()
    return config, FAMILIES[kind], FAMILIES[kind].settings(checked)


def _usage(config: dict[str, Any], path: Path) -> Usage:
    entry = config.get("tfbert", {"format_version": FORMAT_VERSION})
    require_format(
        entry.get("format_version") if isinstance(entry, dict) else None, FORMAT_VERSION, path
    )
    return Usage(**{f.name: entry[f.name] for f in fields(Usage) if f.name in entry})


def _classifier_name(name: str, family: Family) -> str:
    """Undo the ways in which published checkpoints name the same tensor."""
    name = name.replace("LayerNorm.gamma", "LayerNorm.weight")
    name = name.replace("LayerNorm.beta", "LayerNorm.bias")
    is_bare = name.split(".")[0] in ("embeddings", "encoder", "transformer", "pooler")
    return family.prefix + name if is_bare else name


def _require_encoder(
    family: Family, settings: Settings, stored: dict[str, Stored], source: str
) -> None:
    rows = [row for row in family.rows(settings, 1) if not row.ours.startswith("head.")]
    needed = {name: row.shape for row in rows for name in row.theirs}
    if missing := [name for name in needed if name not in stored]:
        raise TfbertError(
            f"{source} lacks {len(missing)} of the {len(needed)} tensors that its config needs: "
            f"{listing(missing, most=3)}. Give a whole checkpoint, with its own config.json."
        )
    if wrong := [name for name, shape in needed.items() if stored[name].shape != shape]:
        raise TfbertError(
            f"{source} has {len(wrong)} tensors whose shapes do not fit its config: {wrong[0]} is "
            f"{list(stored[wrong[0]].shape)}, not {list(needed[wrong[0]])}. Give the weights their "
            "own config.json."
        )
