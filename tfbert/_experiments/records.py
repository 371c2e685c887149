"""What a run's folder says about it."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tfbert._base.errors import TfbertError, first_line
from tfbert._base.files import user_path
from tfbert._config.run_config import make_config, require_format
from tfbert._training.run_folder import FORMAT_VERSION, RunFolder

SWEEP_FILE = "sweep.json"
TRIALS = "trial-*"


@dataclass(frozen=True)
class Record:
    path: Path
    settings: dict[str, Any]
    metrics: dict[str, Any]  # empty until the run is finished
    history: list[dict[str, Any]]

    @property
    def scores(self) -> dict[str, Any]:
        return self.metrics.get("eval") or {}

    @classmethod
    def read(cls, path: Path) -> "Record":
        folder = RunFolder(path)
        if not folder.config.is_file():
            raise TfbertError(f"{path} is not a run. Give folders that train or sweep wrote.")
        settings = asdict(make_config(folder.config, {}))
        try:
            metrics = (
                dict(json.loads(folder.metrics.read_bytes())) if folder.metrics.exists() else {}
            )
            history = folder.lines() if folder.history.exists() else []
        except (OSError, ValueError, TypeError) as error:
            raise TfbertError(
                f"the run in {path} is damaged ({first_line(error)}). Leave it out."
            ) from None
        require_format(
            metrics.get("format_version", FORMAT_VERSION), FORMAT_VERSION, folder.metrics
        )
        settings["replicas"] = metrics.get("ran_with", {}).get("replicas", 1)
        for name in ("train", "eval"):  # data that was given in memory has a path in each run
            own = folder.input(name)
            if own.exists() and Path(settings[name] or "").parts[-2:] == own.parts[-2:]:
                with own.open("rb") as file:
                    settings[name] = (
                        f"in memory {hashlib.file_digest(file, 'sha256').hexdigest()[:6]}"
                    )
        return cls(path, settings, metrics, history)


def read_records(names: list[str]) -> list[Record]:
    """A sweep's folder stands for its trials. A run that is named twice counts once."""
    paths: dict[Path, Path] = {}
    for path in map(user_path, names):
        trials = sorted(config.parent for config in path.glob(f"{TRIALS}/config.yaml"))
        for run in trials if trials and (path / SWEEP_FILE).exists() else [path]:
            paths.setdefault(run.resolve(), run)
    return [Record.read(path) for path in paths.values()]
