"""Where a run's files go, and how it is protected from other runs."""

import json
import os
import re
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tfbert._base.errors import Diverged, TfbertError, listing
from tfbert._base.files import remove, require_writable, to_json, user_path
from tfbert._base.options import option
from tfbert._base.stored_formats import stamped
from tfbert._base.urls import store_url
from tfbert._training.mirror import Mirror

# Only a finished run has metrics.json: it is written last and removed first. All have a history.
_RESULTS = ("metrics.json", "report.html", "model")
_ENTRIES = (
    *_RESULTS,
    "checkpoints",
    "tensorboard",
    "folds",
    "out_of_fold.jsonl",
    "negatives.jsonl",
    "config.yaml",
    "history.jsonl",
)
_INPUTS = "inputs"
_LOCK = ".lock"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    overwrite: bool = False
    resume: bool = False
    mirror: Mirror | None = None  # if the run belongs in an object store

    @classmethod
    def claim(
        cls, out: str | os.PathLike[str] | None, model: str, overwrite: bool, resume: bool = False
    ) -> "RunFolder":
        """Check that a run may be written at `out`. Nothing is written yet."""
        folder = cls(user_path(out) if out else _fresh_name(model), overwrite, resume)
        require_writable(folder.path)
        folder._require_idle()
        folder._require_free()
        return folder

    @classmethod
    def in_store(cls, url: str, overwrite: bool, resume: bool) -> "RunFolder":
        """Claim a local folder for the run at `url`, with what a resume needs of it."""
        folder = cls(Path(), overwrite, resume, Mirror(url, (*_ENTRIES, _INPUTS)))
        assert folder.mirror
        files = folder.mirror.stored_files()
        folder._refuse_taken({file.name.split("/")[0] for file in files}, url)
        if resume:
            folder.mirror.fetch(files)
        return replace(folder, path=folder.mirror.path)

    @property
    def name(self) -> str:
        """As the user knows it."""
        return self._as_named(self.path)

    def _as_named(self, path: Path) -> str:
        if not self.mirror:
            return str(path)
        return "/".join(
            [self.mirror.url, *path.resolve().relative_to(self.mirror.path.resolve()).parts]
        )

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def history(self) -> Path:
        return self.path / "history.jsonl"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def folds(self) -> Path:
        return self.path / "folds"

    @property
    def out_of_fold(self) -> Path:
        return self.path / "out_of_fold.jsonl"

    @property
    def negatives(self) -> Path:
        return self.path / "negatives.jsonl"

    @property
    def replaced(self) -> Path:
        return self.path / ".replaced"

    @property
    def continues(self) -> bool:
        """Whether this resumes a run that has begun."""
        return self.resume and self.config.exists()

    @property
    def resume_command(self) -> str:
        return shlex.join(["tfbert", "train", "--out", self.name, "--resume"])

    def holds(self, model: str) -> bool:
        """Whether `model` names this run, or the model inside it."""
        own = self.path.resolve()
        return not store_url(model) and user_path(model).resolve() in (own, own / "model")

    def input(self, name: str) -> Path:
        """Where data that was given in memory is kept, so that the config can repeat the run."""
        return self.path.resolve() / _INPUTS / f"{name}.parquet"

    def input_name(self, name: str) -> str:
        return self._as_named(self.input(name))

    def log(self, line: dict[str, Any]) -> None:
        """Append a line to the history, whole or not at all."""
        size = self.history.stat().st_size
        try:
            with self.history.open("a", encoding="utf-8") as file:
                file.write(to_json(stamped(line)) + "\n")
        except OSError:
            os.truncate(self.history, size)
            raise

    def lines(self) -> list[dict[str, Any]]:
        with self.history.open(encoding="utf-8") as file:
            # A run may be writing its last line.
            return [json.loads(line) for line in file if line.endswith("\n")]

    @contextmanager
    def writing(self, new_inputs: bool) -> Iterator[None]:
        """Lock and clear the folder for a run.

        An earlier run is kept in `.replaced` until this one finishes. It is put back if this one
        diverges, or stops before its first checkpoint.
        """
        names = (_INPUTS, *_ENTRIES) if new_inputs else _ENTRIES
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with self._locked():
                self._require_free()  # another process may have been here since the claim
                self._clear(names)
                has_diverged = False
                try:
                    yield
                except Diverged:
                    has_diverged = True
                    raise
                finally:
                    if self.metrics.exists():
                        remove(self.replaced)
                    elif self.replaced.exists() and (has_diverged or not self.can_resume()):
                        for name in names:
                            remove(self.path / name)
                        _move((_INPUTS, *_ENTRIES[::-1]), self.replaced, self.path)
                        remove(self.replaced)
        except BrokenPipeError:
            raise
        except OSError as error:
            fix = f"or choose another {option('out')}."
            if self.can_resume():
                fix = f"then: {self.resume_command}"
            raise TfbertError(
                f"cannot write the run in {self.path}: {error.strerror or error}. "
                f"Free some space, {fix}"
            ) from None

    def _clear(self, names: tuple[str, ...]) -> None:
        for folder in (self.path, self.checkpoints, self.path / _INPUTS):
            for partial in folder.glob(".*.partial"):  # of a killed process
                remove(partial)
        if self.continues:
            names = _RESULTS
        elif self.metrics.exists() or (self.path / "model").exists():
            # `.replaced` keeps the newest finished run. If this folder has metrics.json, that is
            # its own. If not, a move was cut short, or the run here is unfinished.
            if self.metrics.exists():
                remove(self.replaced)
            self.replaced.mkdir(exist_ok=True)
            _move(names, self.path, self.replaced)
        for name in names:
            remove(self.path / name)
        self.history.touch()

    @property
    def is_being_written(self) -> bool:
        try:
            self._require_idle()
        except TfbertError:
            return True
        return False

    def _require_idle(self) -> None:
        if (self.path / _LOCK).exists():
            with self._locked():
                pass

    def can_resume(self) -> bool:
        return any(self.checkpoints.glob("step-*.zip"))

    def _require_free(self) -> None:
        taken = {name for name in (*_ENTRIES, _INPUTS) if os.path.lexists(self.path / name)}
        self._refuse_taken(taken, str(self.path))

    def _refuse_taken(self, taken: set[str], place: str) -> None:
        if taken and self.history.name not in taken:
            names = listing(name for name in (*_ENTRIES, _INPUTS) if name in taken)
            raise TfbertError(
                f"{place} holds {names} but is not a run, so even {option('overwrite', True)} "
                f"leaves it alone. Choose another {option('out')}."
            )
        if taken and not (self.overwrite or self.resume):
            fix = option("overwrite", True)
            if self.metrics.name not in taken:
                fix = f"{option('resume', True)} or {fix}"
            raise TfbertError(
                f"{place} already holds a run. Choose another {option('out')}, or add {fix}."
            )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The system frees the lock when its process dies."""
        try:
            lock = FileLock(self.path / _LOCK).acquire(timeout=0)
        except Timeout:
            raise TfbertError(
                f"another process is writing the run in {self.path}. Wait for it or stop it, or "
                f"choose another {option('out')}."
            ) from None
        with lock:
            yield


def _move(names: tuple[str, ...], source: Path, target: Path) -> None:
    for name in names:
        if (source / name).exists() and not (target / name).exists():
            (source / name).rename(target / name)


def _fresh_name(model: str) -> Path:
    stem = re.sub(r"[^\w.-]", "-", Path(model).name) + time.strftime("-%Y%m%d-%H%M%S")
    paths = (Path("runs", stem + (f"-{n}" if n > 1 else "")) for n in count(1))
    return next(path for path in paths if not path.exists())
