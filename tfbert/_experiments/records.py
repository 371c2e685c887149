"""Read what a run's folder records about the run."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tfbert._base.errors import TfbertError, first_line
from tfbert._base.files import user_path
from tfbert._base.stored_formats import stamped, upgraded
from tfbert._config.config_files import make_config
from tfbert._training.run_folder import RunFolder

SWEEP_FILE = "sweep.json"


@dataclass(frozen=True)
class RunRecord:
    """A run's settings, final metrics and history."""

    path: Path
    settings: dict[str, Any]
    metrics: dict[str, Any]  # empty until the run is finished
    history: list[dict[str, Any]]

    @property
    def is_finished(self) -> bool:
        return bool(self.metrics)

    @property
    def scores(self) -> dict[str, Any]:
        return self.metrics.get("eval") or {}

    @classmethod
    def read(cls, path: Path) -> "RunRecord":
        folder = RunFolder(path)
        if not folder.config.is_file():
            raise TfbertError(f"{path} is not a run. Give folders that train or sweep wrote.")
        settings = asdict(make_config(folder.config, {}))
        try:
            metrics = _read_metrics(folder)
            history = folder.lines() if folder.history.exists() else []
        except (OSError, ValueError, TypeError) as error:
            raise TfbertError(
                f"the run in {path} is damaged ({first_line(error)}). Leave it out."
            ) from None
        settings["replicas"] = metrics.get("ran_with", {}).get("replicas", 1)
        for split in ("train", "eval"):
            settings[split] = _comparable_source(settings[split], folder.input(split))
        return cls(path, settings, metrics, history)


def read_records(names: list[str]) -> list[RunRecord]:
    """Read the named runs. A sweep stands for its trials, and a run named twice counts once."""
    paths: dict[Path, Path] = {}
    for name in names:
        for path in _runs_in(user_path(name)):
            paths.setdefault(path.resolve(), path)
    return [RunRecord.read(path) for path in paths.values()]


def _runs_in(path: Path) -> list[Path]:
    trials = sorted(config.parent for config in path.glob("trial-*/config.yaml"))
    if trials and (path / SWEEP_FILE).exists():
        return trials
    return [path]


def _read_metrics(folder: RunFolder) -> dict[str, Any]:
    if not folder.metrics.exists():
        return {}
    return upgraded(stamped(dict(json.loads(folder.metrics.read_bytes()))), folder.metrics)


def _comparable_source(source: str | None, copy: Path) -> str | None:
    """Return a name for a run's data that is equal in every run that had the same data.

    Data that was given in memory is saved as `copy`, at another path in each run, so it is named
    by its content.
    """
    is_copy = copy.exists() and Path(source or "").parts[-2:] == copy.parts[-2:]
    if not is_copy:
        return source
    with copy.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return f"in memory {digest[:6]}"
