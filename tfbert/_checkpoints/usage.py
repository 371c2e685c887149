"""The `tfbert` entry of a trained model's config.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from tfbert._base.errors import TfbertError
from tfbert._base.files import to_json, write_text
from tfbert._checkpoints.json_files import read_json
from tfbert._config.config_files import with_todays_encoding
from tfbert._config.run_config import PREPROCESSING, checked, require_format

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Usage:
    """How a model was trained, so that `evaluate` and `predict` read data in the same way."""

    task: str | None = None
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
    max_answer_length: int | None = None
    allow_no_answer: bool | None = None


def trained_task(config: Mapping[str, Any]) -> str | None:
    """Return the name of the task that a config.json records, which older runs' do not."""
    entry = config.get("tfbert")
    return entry.get("task") if isinstance(entry, dict) else None


def read_usage(config: dict[str, Any], path: Path) -> Usage:
    """Return the `tfbert` entry of the config.json at `path`, checked."""
    entry = config.get("tfbert", {"format_version": FORMAT_VERSION})
    version = entry.get("format_version") if isinstance(entry, dict) else None
    require_format(version, FORMAT_VERSION, path)
    values = {known.name: entry[known.name] for known in fields(Usage) if known.name in entry}
    for name in PREPROCESSING:
        if values.get(name) is not None:
            values[name] = checked(name, values[name])
    if isinstance(values.get("reading"), dict):
        values["reading"] = with_todays_encoding(values["reading"])
    return Usage(**values)


def save_thresholds(folder: Path, thresholds: Sequence[float]) -> None:
    """Change them in a model's config.json, and nothing else."""
    path = folder / "config.json"
    config = read_json(path)
    config.setdefault("tfbert", {"format_version": FORMAT_VERSION})["thresholds"] = list(thresholds)
    try:
        write_text(path, to_json(config, indent=2) + "\n")
    except OSError as error:
        raise TfbertError(f"cannot write {path}: {error.strerror}. Copy the model first.") from None
