"""The `tfbert` entry of a trained model's config.json."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from tfbert._base.errors import TfbertError
from tfbert._base.files import to_json, write_text
from tfbert._base.stored_formats import INFERENCE_CONFIG, stamped, upgraded
from tfbert._checkpoints.json_files import read_json
from tfbert._families.config_fields import ConfigFields

_LEAST_TEMPERATURE = 1e-6


@dataclass(frozen=True)
class InferenceConfig:
    """How a model was trained, so that `evaluate` and `predict` read data in the same way."""

    task: str | None = None  # version 1 recorded none
    text: list[str] = field(default_factory=list)
    label: list[str] = field(default_factory=list)
    columns: int | None = None  # in the training file
    numbered_labels: bool = False
    reading: dict[str, Any] = field(default_factory=dict)
    thresholds: list[float] = field(default_factory=list)
    temperature: float = 1.0  # the head's weights are divided by it as they are loaded
    min_confidence: float | None = None
    activation: str = "linear"  # on the logit of a published cross-encoder that was saved again
    # A preprocessor's settings, unchecked. In the file, they stand beside the fields above.
    preprocessing: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, config: Mapping[str, Any], path: Path) -> Self:
        """Return the entry of the config.json at `path`."""
        entry = upgraded(config.get("tfbert", stamped({})), path, INFERENCE_CONFIG)
        known = {each.name for each in fields(cls)} - {"preprocessing"}
        others = {name: value for name, value in entry.items() if name not in known}
        own = cls(**{name: entry[name] for name in known & entry.keys()}, preprocessing=others)
        checks = ConfigFields(entry, str(path))
        checks.number("temperature", 1, least=_LEAST_TEMPERATURE)
        checks.number("min_confidence", 0, least=0)
        return own

    def as_entry(self) -> dict[str, Any]:
        entry = asdict(self)
        del entry["preprocessing"]
        return stamped(entry | self.preprocessing)


def trained_task(config: Mapping[str, Any]) -> str | None:
    """Return the name of the task that a config.json records."""
    entry = config.get("tfbert")
    return entry.get("task") if isinstance(entry, dict) else None


def save_decisions(folder: Path, trained_as: InferenceConfig) -> None:
    """Change the thresholds, the temperature and the cut in a model's config.json."""
    path = folder / "config.json"
    config = read_json(path)
    entry = config.setdefault("tfbert", stamped({}))
    for name in ("thresholds", "temperature", "min_confidence", "activation"):
        entry[name] = getattr(trained_as, name)
    try:
        write_text(path, to_json(config, indent=2) + "\n")
    except OSError as error:
        raise TfbertError(f"cannot write {path}: {error.strerror}. Copy the model first.") from None
