"""Where an export goes. It is written to a temporary folder, and moved here after its check."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tfbert._base.errors import TfbertError, listing
from tfbert._base.files import require_writable, sync
from tfbert._base.options import option
from tfbert.export._formats.base import MANIFEST, Format


@dataclass(frozen=True)
class Place:
    path: Path
    target: type[Format]

    @property
    def parts(self) -> list[Path]:
        """The export's paths. The model is last, so that it never exists without its extras."""
        return [self.target.extras(self.path), self.path] if self.target.suffix else [self.path]

    @property
    def bytes(self) -> int:
        inside = (file for part in self.parts for file in (part, *part.rglob("*")))
        return sum(file.stat().st_size for file in inside if file.is_file())

    def names(self) -> list[str]:
        """Return the relative paths of everything in the export's folder."""
        folder = self.parts[0]
        return sorted(entry.relative_to(folder).as_posix() for entry in folder.rglob("*"))

    def require_free(self, overwrite: bool, source: Path) -> None:
        require_writable(self.path.parent)
        is_file = bool(self.target.suffix)
        folder = self.parts[0]
        names = self.names()
        exported = set(_recorded(folder))
        foreign = [name for name in names if name not in exported]
        has_other_suffix = is_file and self.path.suffix != self.target.suffix
        overwrite_flag = option("overwrite", True)
        if is_file and self.path.is_dir():
            example = f"{self.path / 'model'}{self.target.suffix}"
            problem = (
                f"{self.path} is a folder, but the {self.target.name} export is a file, such as "
                f"{example}"
            )
        elif folder.exists() and not folder.is_dir():
            problem = f"{folder} is a file, where the export needs a folder"
        elif any(path.resolve().is_relative_to(folder.resolve()) for path in (source, Path())):
            problem = (
                f"the export would replace {folder}, which holds the model or the working folder"
            )
        elif has_other_suffix and not names and self.path.exists():
            problem = f"{self.path} is not an earlier export, so even {overwrite_flag} leaves it"
        elif foreign:
            problem = (
                f"{folder} holds {listing(foreign, most=3)}, which no export wrote, so even "
                f"{overwrite_flag} leaves it"
            )
        elif (names or self.path.is_file() or self.path.is_symlink()) and not overwrite:
            raise TfbertError(
                f"{self.path} exists. Choose another {option('out')}, or add {overwrite_flag}."
            )
        else:
            return
        raise TfbertError(f"{problem}. Choose another {option('out')}.")

    @contextmanager
    def staged(self) -> Iterator["Place"]:
        """Yield a place of the same name, whose parts move here unless there is an error."""
        nearest = next(folder for folder in self.path.parents if folder.exists())
        try:
            with tempfile.TemporaryDirectory(".partial", ".export-", nearest) as temporary:
                stage = Place(Path(temporary, "new", self.path.name), self.target)
                stage.path.parent.mkdir()
                yield stage
                sync(stage.path.parent)
                self.path.parent.mkdir(parents=True, exist_ok=True)
                old = filter(os.path.lexists, self.parts[::-1])
                moves = [(part, Path(temporary, f"old-{i}")) for i, part in enumerate(old)]
                _move_all([*moves, *zip(stage.parts, self.parts, strict=True)])
        except OSError as error:
            raise TfbertError(
                f"cannot write {self.path}: {error.strerror or error}. Free some space, or choose "
                f"another {option('out')}."
            ) from None


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Rename each source to its target. If one fails, undo the others."""
    with ExitStack() as undo:
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()


def _recorded(folder: Path) -> list[str]:
    """Return the files that an earlier export's manifest lists as its own."""
    for name in (MANIFEST, f"assets.extra/{MANIFEST}"):
        try:
            return [name, *json.loads((folder / name).read_bytes())["files"]]
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return []
