"""A model that is sent to other processes by its name, and loaded once in each."""

from dataclasses import dataclass
from functools import lru_cache
from threading import Lock
from typing import Any, Self

from tfbert._checkpoints.hub import local_folder
from tfbert._inference.loaded_model import LoadedModel

_MODELS_KEPT = 4
_loading = Lock()


@dataclass(frozen=True)
class ModelAddress:
    source: str
    settings: tuple[tuple[str, Any], ...]
    stamp: int  # tells a model from an earlier one in the same folder

    @classmethod
    def of(cls, model: LoadedModel) -> Self:
        checkpoint = model.spec.checkpoint
        settings = model.settings | model.runtime_settings
        if checkpoint.commit:
            settings["revision"] = checkpoint.commit
        folder = local_folder(model.location) or checkpoint.folder
        stamp = max(path.stat().st_mtime_ns for path in folder.iterdir())
        return cls(model.location, tuple(sorted(settings.items())), stamp)

    def load(self) -> LoadedModel:
        with _loading:
            return _loaded(self)


@lru_cache(_MODELS_KEPT)
def _loaded(address: ModelAddress) -> LoadedModel:
    return LoadedModel(address.source, dict(address.settings))
