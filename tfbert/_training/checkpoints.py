"""A run's checkpoints. Each is one zip file, whose checksums show any damage."""

import json
import re
import shutil
import time
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._base.console import warn
from tfbert._base.errors import first_line
from tfbert._base.files import atomic
from tfbert._base.stored_formats import stamped, upgraded
from tfbert._base.workers import NamedArrays, Workers
from tfbert._config.run_config import RunConfig
from tfbert._training.run_folder import RunFolder

_NAME = re.compile(r"step-(\d+)\.zip")
_STATE = "state.json"
_HISTORY = "history.jsonl"
_ARRAYS = "arrays/"


@dataclass(frozen=True)
class SavedCheckpoint:
    path: Path
    state: dict[str, Any]

    def arrays(self, group: str) -> Iterator[tuple[str, np.ndarray]]:
        """Yield a group's arrays one at a time, so that none is held twice."""
        prefix = f"{_ARRAYS}{group}/"
        with zipfile.ZipFile(self.path) as archive:
            for name in archive.namelist():
                if name.startswith(prefix):
                    with archive.open(name) as member:
                        array = np.lib.format.read_array(member, allow_pickle=False)
                    yield name.removeprefix(prefix).removesuffix(".npy"), array


@dataclass(frozen=True)
class RelayedCheckpoint:
    """The chief's checkpoint, sent to every worker so that they need no shared file system."""

    state: dict[str, Any]
    saved: SavedCheckpoint | None
    workers: Workers

    @classmethod
    def of(cls, saved: SavedCheckpoint | None, workers: Workers) -> "RelayedCheckpoint | None":
        state = workers.from_chief(saved and saved.state)
        return cls(state, saved, workers) if state else None

    def arrays(self, group: str) -> NamedArrays:
        return self.workers.arrays_from_chief(self.saved.arrays(group) if self.saved else ())


class Checkpoints:
    def __init__(self, folder: RunFolder, config: RunConfig) -> None:
        self._run = folder
        self._config = config
        self._last = time.monotonic()

    def is_due(self, step: int) -> bool:
        every = self._config.checkpoint_every
        if every and step % every == 0:
            return True
        seconds = 60 * self._config.checkpoint_minutes
        return seconds > 0 and time.monotonic() - self._last >= seconds

    def save(self, step: int, state: dict[str, Any], groups: Mapping[str, NamedArrays]) -> None:
        try:
            self._write(self._run.checkpoints / f"step-{step:08d}.zip", state, groups)
        finally:  # after a failure too, or every step would try again
            self._last = time.monotonic()

    def _write(self, path: Path, state: dict[str, Any], groups: Mapping[str, NamedArrays]) -> None:
        with atomic(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            archive.writestr(_STATE, json.dumps(stamped(state)))
            archive.write(self._run.history, _HISTORY)
            for group, arrays in groups.items():
                for name, array in arrays:
                    member = f"{_ARRAYS}{group}/{name}.npy"
                    with archive.open(member, "w", force_zip64=True) as file:
                        np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)
            archive.comment = str(len(archive.namelist())).encode()  # the list has no checksum
        for old in self._paths()[self._config.keep_checkpoints :]:
            old.unlink()
        if self._run.mirror:
            self._run.mirror.send_checkpoint()

    def rewind(self) -> SavedCheckpoint | None:
        """Return the newest whole checkpoint, and take the history back to it."""
        for path in self._paths():
            try:
                state = _verified(path)
            except Exception as error:  # zipfile has many ways to fail on damaged bytes
                warn(f"{path} is damaged ({first_line(error)}), so the run resumes from before it.")
                path.replace(path.with_suffix(".damaged"))
                continue
            state = upgraded(state, path)
            with (
                zipfile.ZipFile(path) as archive,
                archive.open(_HISTORY) as lines,
                atomic(self._run.history) as temporary,
                temporary.open("wb") as file,
            ):
                shutil.copyfileobj(lines, file)
            return SavedCheckpoint(path, state)
        self._run.history.write_bytes(b"")
        return None

    def finish(self) -> None:
        """A finished run keeps its checkpoints only if they were asked for."""
        if not self._config.checkpoint_every:
            for path in self._paths():
                path.unlink()

    def _paths(self) -> list[Path]:
        """Return the checkpoints' files, the newest first."""
        found = (_NAME.fullmatch(path.name) for path in self._run.checkpoints.glob("*"))
        by_step = sorted(((int(name[1]), name[0]) for name in found if name), reverse=True)
        return [self._run.checkpoints / name for _, name in by_step]


def _verified(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        broken = archive.testzip()
        if broken:
            raise ValueError(f"{broken} fails its checksum")
        if archive.comment != str(len(archive.namelist())).encode():
            raise ValueError("its list of contents is cut short")
        return dict(json.loads(archive.read(_STATE)))
