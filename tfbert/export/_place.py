"""Where an export goes. It is made aside, and appears only after its check."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tfbert._errors import TfbertError, listing
from tfbert._files import require_writable, sync
from tfbert.export._formats.base import Format

MANIFEST = "export.json"


@dataclass(frozen=True)
class Place:
    path: Path
    target: type[Format]

    @property
    def parts(self) -> list[Path]:
        """The model itself is last, so that it never stands without the rest."""
        return [self.target.extras(self.path), self.path] if self.target.suffix else [self.path]

    def files(self) -> list[Path]:
        inside = (file for part in self.parts for file in (part, *part.rglob("*")))
        return sorted(file for file in inside if file.is_file())

    def names(self) -> list[str]:
        """Of the files that lie in the export's folder."""
        return [f.relative_to(self.parts[0]).as_posix() for f in self.files() if f != self.path]

    def require_free(self, overwrite: bool) -> None:
        require_writable(self.path.parent)
        if self.path.exists() and self.path.is_dir() == bool(self.target.suffix):
            kind = f"a file, such as {self.path / 'model'}{self.target.suffix}"
            kind = kind if self.target.suffix else "a folder"
            raise TfbertError(f"the {self.target.name} export is {kind}. Choose another --out.")
        if not self.files():
            return
        folder = self.parts[0]
        if others := [name for name in self.names() if name not in _recorded(folder)]:
            raise TfbertError(
                f"{folder} holds {listing(others, most=3)}, which no export wrote, so even "
                "--overwrite leaves it alone. Choose another --out."
            )
        if not overwrite:
            raise TfbertError(f"{self.path} exists. Choose another --out, or add --overwrite.")

    @contextmanager
    def staged(self) -> Iterator["Place"]:
        """Yield a place of the same name, whose parts move here unless there is an error."""
        nearest = next(folder for folder in self.path.parents if folder.exists())
        try:
            with tempfile.TemporaryDirectory(".partial", ".export-", nearest) as spare:
                stage = Place(Path(spare, "new", self.path.name), self.target)
                stage.path.parent.mkdir()
                yield stage
                sync(stage.path.parent)
                self.path.parent.mkdir(parents=True, exist_ok=True)
                for part in filter(os.path.lexists, self.parts[::-1]):
                    part.rename(Path(spare, f"old-{part.name}"))
                for new, part in zip(stage.parts, self.parts, strict=True):
                    new.rename(part)
        except OSError as error:
            raise TfbertError(
                f"cannot write {self.path}: {error.strerror or error}. "
                "Free some space, or choose another --out."
            ) from None


def _recorded(folder: Path) -> list[str]:
    for name in (MANIFEST, f"assets.extra/{MANIFEST}"):
        try:
            return [name, *json.loads((folder / name).read_bytes())["files"]]
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return []
