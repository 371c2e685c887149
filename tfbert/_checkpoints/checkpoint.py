"""A checkpoint, opened and checked. One loader serves a hub id, a folder and a run."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.assumed import assumptions, guess_model_type
from tfbert._checkpoints.folder import ModelFolder, read_json
from tfbert._checkpoints.formats.stored import AGAIN, Stored
from tfbert._checkpoints.hub import Repository, local_folder
from tfbert._checkpoints.other_heads import other_head
from tfbert._checkpoints.preset import Preset, is_preset
from tfbert._checkpoints.tokenizer import CheckpointTokenizer, open_tokenizer
from tfbert._checkpoints.tokenizer_fit import check_fit, has_capitals, lower_cases
from tfbert._config.run_config import PREPROCESSING, checked, require_format
from tfbert._data.readers import limits
from tfbert._families.bert import BERT
from tfbert._families.distilbert import DISTILBERT
from tfbert._families.electra import ELECTRA
from tfbert._families.family import UNSUPPORTED_FIELDS, Architecture, Family, Fields
from tfbert._families.modernbert import MODERNBERT
from tfbert._families.roberta import CAMEMBERT, ROBERTA, XLM_ROBERTA
from tfbert._families.t5 import T5

FAMILIES = {
    "bert": BERT,
    "roberta": ROBERTA,
    "xlm-roberta": XLM_ROBERTA,
    "distilbert": DISTILBERT,
    "electra": ELECTRA,
    "camembert": CAMEMBERT,
    "modernbert": MODERNBERT,
    "t5": T5,
}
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
    thresholds: list[float] = field(default_factory=list)
    long_texts: str | None = None
    overlap: int | None = None
    prefix: str | None = None
    max_target_length: int | None = None
    beams: int | None = None


@dataclass(frozen=True)
class Checkpoint:
    source: str  # as the user named it
    folder: Path
    commit: str | None  # on the hub
    config: dict[str, Any]
    family: Family
    settings: Architecture
    stored: dict[str, Stored]  # by the name that the family's classifier gives each tensor
    tokenizer: CheckpointTokenizer
    usage: Usage
    assumed: tuple[str, ...]  # in place of what the checkpoint lacks
    is_native: bool  # whether transformers loads `folder` as tfbert does
    other_head: str | None  # in words, a head that it has and tfbert cannot run

    @property
    def head_kind(self) -> str | None:
        """What a trained head would give logits for. Several kinds have the same tensor names."""
        if self.settings.decoder:
            return "target"
        kinds = str(self.config.get("architectures") or "ForSequenceClassification")
        return "text" if "Sequence" in kinds else "token" if "Token" in kinds else None

    @property
    def has_trained_head(self) -> bool:
        """Whether it has a head that labels texts or words."""
        if self.head_kind not in ("text", "token"):
            return False
        return self.family.modules_for(self.head_kind)["head.logits"][0] + ".weight" in self.stored

    def require_head_for(self, task: str, head: str) -> None:
        if head == "target" and not self.settings.decoder:
            raise TfbertError(
                f"the task is seq2seq, and {self.source} cannot write text. Use a T5 model such as "
                "google/flan-t5-small, or choose other --label and --task."
            )
        if head != "target" and self.settings.decoder:
            raise TfbertError(
                f"{self.source} only writes text, so it cannot do {task}. Use --task seq2seq, or "
                "an encoder such as BERT."
            )

    def require_precision(self, precision: str) -> None:
        if precision == "float16" and self.settings.decoder:
            raise TfbertError("T5 overflows in float16. Use --precision bfloat16, or float32.")

    def labels(self, head: str) -> tuple[str, ...] | None:
        """Those of the trained head, if there is one of this kind."""
        weight = self.stored.get(self.family.modules_for(head)["head.logits"][0] + ".weight")
        if weight is None or not weight.shape or head != self.head_kind or head == "target":
            return None
        if (count := weight.shape[0]) > limits.LABELS or not count:
            raise TfbertError(f"the head of {self.source} has {count:,} outputs. {AGAIN}")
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

    def thresholds(self, outputs: int) -> tuple[float, ...]:
        """Return the tuned thresholds of a multi-label head with so many outputs, if it has any."""
        cuts = self.usage.thresholds
        if cuts and not (
            isinstance(cuts, list)
            and len(cuts) == outputs
            and all(type(cut) is float and 0 < cut < 1 for cut in cuts)
        ):
            raise TfbertError(
                f"the thresholds in the config.json of {self.source} are wrong. Give one number "
                f"between 0 and 1 for each of its {outputs} labels, or none."
            )
        return tuple(cuts or ())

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
        found = {name: getattr(self.settings, name) for name in ("reads_segments", "decoder")}
        settings = replace(settings, **found)
        return replace(self, config=config, settings=settings)


def open_checkpoint(model: str, revision: str | None = None, weights: bool = True) -> Checkpoint:
    """Without `weights`, none are downloaded or listed."""
    local = local_folder(model)
    if local and revision:
        raise TfbertError(f"{model} is a folder, which has no revisions. Remove --revision.")
    repository = None if local else Repository(model, revision)
    folder = repository.folder if repository else Path(str(local))
    model_folder = (Preset if is_preset(folder) else ModelFolder)(folder, model)
    files = {file.name for file in folder.glob("*")}

    def needed(names: list[str]) -> list[str]:
        files.update(names)  # a file that is not downloaded may still show what the model is
        current = replace(model_folder, folder=repository.folder) if repository else model_folder
        return current.needed(names, weights)

    if repository:
        _configured(model_folder)  # to spare a useless download
        repository.fetch(needed)
        folder = repository.folder
        model_folder = replace(model_folder, folder=folder)
    config, family, settings = _configured(model_folder)
    stored = (
        {_classifier_name(t.name, family): t for t in model_folder.tensors(family)}
        if weights
        else {}
    )
    if weights and settings.decoder:
        settings = replace(settings, decoder=replace(settings.decoder, is_tied=_is_tied(stored)))
    head = other_head(config, stored, files)
    if weights:
        _require_encoder(family, settings, stored, model, head)
    tokenizer, keeps_capitals = _tokenizer(model_folder, config)
    # Published pairs belong together, and a run's was checked when it was trained.
    trusted = local is None or "tfbert" in config or bool(config.get("trust_tokenizer"))
    check_fit(tokenizer, settings, config, model, trusted)
    is_h5 = any(tensor.file.suffix == ".h5" for tensor in stored.values())
    return Checkpoint(
        source=model,
        folder=folder,
        commit=repository.commit if repository else None,
        config=config,
        family=family,
        settings=replace(settings, reads_segments=tokenizer.gives_segments),
        stored=stored,
        tokenizer=tokenizer,
        usage=read_usage(config, folder / "config.json"),
        assumed=tuple(assumptions(model_folder, config, family, stored, tokenizer)),
        is_native=not (is_h5 or keeps_capitals) and "model_type" in model_folder.config(),
        other_head=head,
    )


def model_type(model: str, revision: str | None) -> Any:
    return read_json(
        (local_folder(model) or Repository(model, revision).folder) / "config.json"
    ).get("model_type")


def _configured(model_folder: ModelFolder) -> tuple[dict[str, Any], Family, Architecture]:
    config, source = model_folder.config(), model_folder.source
    kind = config.setdefault("model_type", guess_model_type(config, FAMILIES))
    if kind is None:
        raise TfbertError(
            f"the config.json of {source} names no model_type. Add one of {listing(FAMILIES)}."
        )
    if str(kind) not in FAMILIES:
        raise TfbertError(
            f"{source} has the model type {kind!r}, which tfbert does not support. "
            f"Choose a model of one of these types: {listing(FAMILIES)}."
        )
    given = Fields(config, source)
    given.refuse_if_set(*UNSUPPORTED_FIELDS)
    return config, FAMILIES[kind], FAMILIES[kind].settings(given)


def _tokenizer(
    model_folder: ModelFolder, config: dict[str, Any]
) -> tuple[CheckpointTokenizer, bool]:
    """And whether it departs from transformers, which lower-cases unless it is told not to."""
    folder = model_folder.tokenizer_folder()
    tokenizer = open_tokenizer(folder, config, model_folder.source)
    if (folder / "tokenizer_config.json").is_file() or config.get("trust_tokenizer"):
        return tokenizer, False
    if lower_cases(fast := tokenizer.cut_at(None)) and has_capitals(fast.get_vocab()):
        return open_tokenizer(folder, config, model_folder.source, do_lower_case=False), True
    return tokenizer, False


def read_usage(config: dict[str, Any], path: Path) -> Usage:
    """Return the `tfbert` entry of the config.json at `path`, checked."""
    entry = config.get("tfbert", {"format_version": FORMAT_VERSION})
    require_format(
        entry.get("format_version") if isinstance(entry, dict) else None, FORMAT_VERSION, path
    )
    entry = entry | {n: checked(n, entry[n]) for n in PREPROCESSING if entry.get(n) is not None}
    return Usage(**{f.name: entry[f.name] for f in fields(Usage) if f.name in entry})


def _classifier_name(name: str, family: Family) -> str:
    """Undo the ways in which published checkpoints name the same tensor."""
    name = name.removeprefix("module.").removeprefix("_orig_mod.")  # PyTorch's wrappers
    name = name.replace("LayerNorm.gamma", "LayerNorm.weight")
    name = name.replace("LayerNorm.beta", "LayerNorm.bias")
    is_bare = name.startswith(("embeddings", "encoder.", "transformer.", "pooler."))
    is_bare |= name.startswith(("layers.", "final_norm."))
    return family.prefix + name if is_bare else name


def _is_tied(stored: dict[str, Stored]) -> bool:
    """As in transformers, the tensors decide, not the config. Any copy may stand for `shared`."""
    head = stored.get("lm_head.weight")
    copies = (stored.get(f"{stack}.embed_tokens.weight") for stack in ("encoder", "decoder"))
    if table := stored.get("shared.weight") or next(filter(None, copies), head):
        stored["shared.weight"] = table
    return not (head and table) or np.array_equal(head.read(), table.read())


def _require_encoder(
    family: Family, settings: Architecture, stored: dict[str, Stored], source: str, head: str | None
) -> None:
    rows = [
        r for r in family.rows(settings, 1) if settings.decoder or not r.ours.startswith("head.")
    ]
    needed = {name: row.shape for row in rows for name in row.theirs}
    missing = [name for name in needed if name not in stored]
    if missing and head and settings.decoder:
        raise TfbertError(
            f"{source} has {head}, which tfbert cannot run. Choose a T5 that writes text, or an "
            "encoder such as BERT."
        )
    if missing:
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
