"""A LoRA adapter that PEFT saved, as its base model with the adapter merged into it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.folder import ADAPTER_CONFIG, ModelFolder
from tfbert._checkpoints.formats.stored import Stored
from tfbert._checkpoints.formats.weights import list_adapter_tensors
from tfbert._checkpoints.generation import GENERATION_CONFIG
from tfbert._checkpoints.json_files import read_json
from tfbert._checkpoints.tensors import StoredTensors, by_standard_name, standard_names
from tfbert._checkpoints.tokenizer import has_vocabulary
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family

_CLASSES = {
    "SEQ_CLS": "PeftModelForSequenceClassification",
    "TOKEN_CLS": "PeftModelForTokenClassification",
    "QUESTION_ANS": "PeftModelForQuestionAnswering",
}
_UNSUPPORTED = (
    *("use_dora", "alpha_pattern", "lora_bias", "fan_in_fan_out", "layer_replication"),
    *("target_parameters", "trainable_token_indices", "alora_invocation_tokens", "use_qalora"),
)
# The other ways to start an adapter also change the weights under it.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")
_FACTOR = re.compile(r"(.+)\.lora_(embedding_)?([AB])(?:\.weight)?")
_LAST_LAYERS = ("classifier.weight", "out_proj.weight")


def base_model(folder: Path, source: str) -> tuple[str, str | None]:
    """Return the name and the revision of the model that an adapter was trained on."""
    fields = _fields(folder, source)
    name = fields.get("base_model_name_or_path")
    if not name or not isinstance(name, str):
        raise fields.refuse(
            "base_model_name_or_path", "an adapter needs the name of its base model"
        )
    return name, fields.get("revision")


def _fields(folder: Path, source: str) -> ConfigFields:
    fields = ConfigFields(read_json(folder / ADAPTER_CONFIG), source)
    fields.choice("peft_type", "LORA")
    fields.refuse_if_set(*_UNSUPPORTED)
    if fields.get("init_lora_weights", True) not in _PLAIN_STARTS:
        raise fields.refuse("init_lora_weights", "that changes the base model's weights too")
    return fields


@dataclass(frozen=True)
class Adapter(ModelFolder):
    base: ModelFolder

    @property
    def owns_config(self) -> bool:
        return False

    def config(self) -> dict[str, Any]:
        has_own = (self.encoder_folder / "config.json").is_file()
        config = super().config() if has_own else self.base.config()
        named = self._fields.get("auto_mapping")
        kind = named.get("base_model_class") if isinstance(named, dict) else None
        kind = _CLASSES.get(str(self._fields.get("task_type")), kind)
        if kind:
            config["architectures"] = [kind]
        outputs = [own.shape[0] for name, own in self._own.items() if name.endswith(_LAST_LAYERS)]
        if outputs and len(config.get("id2label") or ()) not in outputs:
            # They describe the base model's head, which the adapter replaces.
            for name in ("id2label", "label2id", "problem_type", "tfbert"):
                config.pop(name, None)
        return config

    def generation_config(self) -> dict[str, Any]:
        has_own = (self.encoder_folder / GENERATION_CONFIG).is_file()
        return super().generation_config() if has_own else self.base.generation_config()

    def tokenizer_folder(self) -> Path:
        own = self.encoder_folder
        return own if has_vocabulary(own) else self.base.tokenizer_folder()

    def tensors(self, family: Family) -> list[Stored]:
        tensors = by_standard_name(self.base.tensors(family), family)
        whole = [replace(own, name=name) for name, own in self._own.items() if "lora_" not in name]
        tensors |= by_standard_name(whole, family)
        for name in self._own:
            if "lora_" in name:
                tensors |= self._merged(name, tensors, family)
        return [replace(tensor, name=name) for name, tensor in tensors.items()]

    @cached_property
    def _fields(self) -> ConfigFields:
        return _fields(self.encoder_folder, self.source)

    @cached_property
    def _own(self) -> StoredTensors:
        return {
            tensor.name.removeprefix("base_model.model.").replace(".base_layer.", "."): tensor
            for tensor in list_adapter_tensors(self.encoder_folder, self.source)
        }

    def _merged(self, name: str, tensors: StoredTensors, family: Family) -> StoredTensors:
        """Return the weight that a first factor changes, and nothing for a second factor."""
        match = _FACTOR.fullmatch(name)
        if match and match[3] == "B":
            return {}
        targets = standard_names(f"{match[1]}.weight", family) if match else []
        second = (
            self._own.get(f"{name[: match.start(3)]}B{name[match.end(3) :]}") if match else None
        )
        if not (match and second and len(targets) == 1 and targets[0] in tensors):
            raise self._misfit(name)
        weight = tensors[targets[0]]
        first = self._own[name]
        is_table = bool(match[2])
        rank = first.shape[0]
        shape = (*second.shape[:1], *first.shape[1:])
        if second.shape[1:] != (rank,) or weight.shape != (shape[::-1] if is_table else shape):
            raise self._misfit(name)
        divisor = rank**0.5 if self._fields.get("use_rslora") else rank
        scale = self._fields.number("lora_alpha", 8) / divisor
        load = partial(_with_change, weight, first, second, scale, is_table)
        return {targets[0]: replace(weight, dtype="float32", load=load)}

    def _misfit(self, name: str) -> TfbertError:
        return TfbertError(
            f"{listing([name])} in {self.source} fits no weight of {self.base.source}. Check "
            f"base_model_name_or_path in its {ADAPTER_CONFIG}, or merge the adapter with PEFT."
        )


def _with_change(
    weight: Stored, first: Stored, second: Stored, scale: float, is_table: bool
) -> np.ndarray:
    change = np.float32(scale) * (second.read() @ first.read())
    return weight.read() + (change.T if is_table else change)
