"""Where a folder keeps its config, tokenizer and weights. This is transformers' way."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfbert._base.errors import TfbertError
from tfbert._checkpoints.formats.stored import AGAIN, Stored
from tfbert._checkpoints.formats.weights import (
    ADAPTER_WEIGHTS,
    has_weights,
    list_tensors,
    main_file,
    shard_names,
)
from tfbert._checkpoints.generation import GENERATION_CONFIG, set_fields
from tfbert._checkpoints.json_files import read_json
from tfbert._checkpoints.sentence_files import (
    ENCODER_CONFIGS,
    MODEL_CONFIG,
    MODULES,
    SETFIT_HEAD,
    config_overrides,
    encoder_folder,
)
from tfbert._checkpoints.tokenizer import TOKENIZER_FILES
from tfbert._families.family import Family

ADAPTER_CONFIG = "adapter_config.json"
# A model's folder has at least one of these.
MARKERS = ("config.json", ADAPTER_CONFIG, MODULES)
_MODULE_FILE = re.compile(r"(\d+_\w+)/([^/]+)")


@dataclass(frozen=True)
class ModelFolder:
    folder: Path
    source: str  # as the user named it

    @property
    def encoder_folder(self) -> Path:
        return encoder_folder(self.folder, self.source)

    @property
    def owns_config(self) -> bool:
        """Whether the config.json at its top describes the whole model."""
        return self.encoder_folder == self.folder

    def config(self) -> dict[str, Any]:
        """Return the config, with transformers' names for its fields."""
        config = read_json(self.encoder_folder / "config.json")
        return config | config_overrides(self.folder, self.source)

    def generation_config(self) -> dict[str, Any]:
        path = self.encoder_folder / GENERATION_CONFIG
        return set_fields(read_json(path) if path.is_file() else self.config())

    def needed(self, names: list[str], weights: bool) -> list[str]:
        """The files to download. Those that another file names follow once that one is here."""
        if MODULES not in names:
            return self._of_encoder(names, weights)
        needed = [name for name in names if name in (MODULES, MODEL_CONFIG, SETFIT_HEAD)]
        if not (self.folder / MODULES).is_file():
            return needed
        by_folder = defaultdict(list)
        for match in filter(None, map(_MODULE_FILE.fullmatch, names)):
            by_folder[match[1]].append(match[2])
        if self.owns_config:
            needed += self._of_encoder(names, weights)
        elif self.encoder_folder.name not in by_folder:
            raise TfbertError(f"{self.source} lacks its folder {self.encoder_folder.name}. {AGAIN}")
        for module, own in by_folder.items():
            chosen = ModelFolder(self.folder / module, self.source)._of_encoder(
                own, weights and has_weights(own)
            )
            needed += [f"{module}/{name}" for name in chosen]
        return needed

    def tokenizer_folder(self) -> Path:
        return self.encoder_folder

    def tensors(self, family: Family) -> list[Stored]:
        return list_tensors(self.encoder_folder, self.source)

    def _of_encoder(self, names: list[str], weights: bool) -> list[str]:
        small = ("config.json", GENERATION_CONFIG, *TOKENIZER_FILES, *ENCODER_CONFIGS)
        needed = [name for name in names if name in (*small, ADAPTER_CONFIG)]
        needed += [name for name in ADAPTER_WEIGHTS if name in names][:1]
        if weights and (has_weights(names) or ADAPTER_CONFIG not in names):
            needed += self._with_shards(main_file(names, self.source))
        return needed

    def _with_shards(self, name: str) -> list[str]:
        is_index = name.endswith(".json") and (self.folder / name).is_file()
        return [name, *(shard_names(self.folder / name) if is_index else [])]
