"""Where a run's files go, and how an earlier run is protected."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from tfbert._errors import TfbertError, listing
from tfbert._files import remove, require_writable, to_json

FORMAT_VERSION = 1  # of metrics.json and history.jsonl
_ENTRIES = ("config.yaml", "history.jsonl", "metrics.json", "report.html", "model")
_INPUTS = "inputs"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def claim(cls, out: str | os.PathLike[str] | None, model: str, overwrite: bool) -> "RunFolder":
        """Check that a run may be written at `out`. Nothing is written yet."""
        path = Path(out).expanduser() if out else _fresh_name(model)
        require_writable(path)
        taken = [name for name in (*_ENTRIES, _INPUTS) if os.path.lexists(path / name)]
        if taken and not (path / "history.jsonl").exists():
            raise TfbertError(
                f"{path} holds {listing(taken)} but is not a run, so even --overwrite leaves it "
                "alone. Choose another --out."
            )
        if taken and not overwrite:
            raise TfbertError(
                f"{path} already holds a run. Choose another --out, or add --overwrite."
            )
        return cls(path)

    def input(self, name: str) -> Path:
        """Where data that was given in memory is kept, so that the config can repeat the run."""
        return self.path.resolve() / _INPUTS / f"{name}.parquet"

    def log(self, line: dict[str, Any]) -> None:
        with (self.path / "history.jsonl").open("a", encoding="utf-8") as file:
            file.write(to_json({"format_version": FORMAT_VERSION, **line}) + "\n")

    @contextmanager
    def writing(self, new_inputs: bool) -> Iterator[None]:
        """An earlier run waits in `.replaced` until this one has a model, or else comes back."""
        aside, names = self.path / ".replaced", (*_ENTRIES, *[_INPUTS] * new_inputs)
        try:
            # If that folder exists, a killed run left it, and it is the older and whole one.
            if (self.path / "model").exists():
                remove(aside)
                aside.mkdir()
                _move(names, self.path, aside)
            for name in names:
                remove(self.path / name)
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / "history.jsonl").touch()
            try:
                yield
            finally:
                if aside.exists() and not (self.path / "model").exists():
                    for name in names:
                        remove(self.path / name)
                    _move((*_ENTRIES, _INPUTS), aside, self.path)
                remove(aside)
        except OSError as error:
            raise TfbertError(
                f"cannot write the run in {self.path}: {error.strerror or error}. "
                "Free some space, or choose another --out."
            ) from None


def _move(names: tuple[str, ...], source: Path, target: Path) -> None:
    for name in names:
        if (source / name).exists():
            (source / name).rename(target / name)


def _fresh_name(model: str) -> Path:
    stem = re.sub(r"[^\w.-]", "-", Path(model).name) + time.strftime("-%Y%m%d-%H%M%S")
    paths = (Path("runs", stem + (f"-{n}" if n > 1 else "")) for n in count(1))
    return next(path for path in paths if not path.exists())
