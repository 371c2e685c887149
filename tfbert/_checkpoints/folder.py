"""Where a folder keeps its config, tokenizer and weights. This is transformers' way."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfbert._checkpoints.formats.stored import Stored
from tfbert._checkpoints.formats.weights import list_tensors, main_file, shard_names
from tfbert._checkpoints.json_files import read_json
from tfbert._checkpoints.sentence_files import files_to_download
from tfbert._checkpoints.tokenizer import TOKENIZER_FILES
from tfbert._families.family import Family


@dataclass(frozen=True)
class ModelFolder:
    folder: Path
    source: str  # as the user named it

    def config(self) -> dict[str, Any]:
        """Return the config, with transformers' names for its fields."""
        return read_json(self.folder / "config.json")

    def needed(self, names: list[str], weights: bool) -> list[str]:
        """The files to download. An index's shards are among them once the index is here."""
        needed = [name for name in names if name in TOKENIZER_FILES]
        needed += files_to_download(names, weights)
        return needed + (self._with_shards(main_file(names, self.source)) if weights else [])

    def tokenizer_folder(self) -> Path:
        return self.folder

    def tensors(self, family: Family) -> list[Stored]:
        return list_tensors(self.folder, self.source)

    def _with_shards(self, name: str) -> list[str]:
        is_index = name.endswith(".json") and (self.folder / name).is_file()
        return [name, *(shard_names(self.folder / name) if is_index else [])]
