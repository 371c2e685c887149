"""Writes that are whole or absent, whenever the process dies."""

import json
import math
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tfbert._base.errors import TfbertError, clip
from tfbert._base.options import option
from tfbert._base.urls import store_url, without_file_scheme


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a new file or folder, which becomes `path` only on success.

    A link is followed, and a file that is replaced keeps its mode and, where allowed, its owner.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    replaced = path.stat() if path.is_file() else None
    try:
        if replaced:
            temporary.touch(0o600)  # the old file may be private
        yield temporary
        sync(temporary)
        if replaced:
            with suppress(PermissionError):
                os.chown(temporary, replaced.st_uid, replaced.st_gid)
            with suppress(PermissionError):  # some file systems have no modes
                temporary.chmod(stat.S_IMODE(replaced.st_mode))
        temporary.replace(path)
    finally:
        remove(temporary)


def sync(path: Path) -> None:
    """Flush a file or folder to disk. Otherwise a power cut can keep a rename but not the bytes."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())


def user_path(given: str | os.PathLike[str]) -> Path:
    """Return the path with `~` spelled out, if it is one that the system can look at."""
    if store_url(given):
        raise TfbertError(
            f"{given} must be on this machine. Give a path, and copy the files yourself."
        )
    try:
        path = Path(without_file_scheme(given)).expanduser()
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except (OSError, RuntimeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise TfbertError(
            f"cannot use {clip(str(given))!r}: {reason}. Give another path."
        ) from None
    return path


def settled_name(given: str) -> str:
    """Return a name for a folder or a URL that holds in any working folder."""
    return store_url(given) or str(user_path(given).resolve())


def require_writable(folder: Path, setting: str = "out") -> None:
    """Check that `folder` can be written, or made."""
    there = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not there.is_dir() or not os.access(there, os.W_OK):
        raise TfbertError(
            f"{there} is not a folder that can be written. Choose another {option(setting)}."
        )


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def page_path(given: str | os.PathLike[str], setting: str) -> Path:
    """Return the path of an HTML page to write, once it is clear that it can be written."""
    page = user_path(given)
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise TfbertError(f"cannot write {page}. Give {option(setting)} a file ending in .html.")
    if page.name == "report.html" and page.with_name("history.jsonl").exists():
        raise TfbertError(f"{page} is a run's own report. Choose another {option(setting)}.")
    require_writable(page.absolute().parent, setting)
    return page


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON: NaN and infinity, which other parsers refuse, become null."""
    return json.dumps(_finite(value), indent=indent, ensure_ascii=False)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
