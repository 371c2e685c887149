"""A size-limited cache of folders, keyed by content. It survives kills and parallel runs."""

import atexit
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._base.files import atomic, remove

_DEFAULT_LIMIT_GIB = 10.0
_SECONDS_IN_USE = 60  # an entry this fresh may be about to be opened by another run


def cache_root() -> Path:
    folder = os.environ.get("TFBERT_CACHE")
    if folder:
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfbert"


@cache
def source_digest() -> str:
    """Return a hash of tfbert's code, for the keys of programs that are made from it."""
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


class NoCache(TfbertError):
    """Neither the cache nor a temporary folder can be written."""


def cached(key: str, make: Callable[[Path], None]) -> Path:
    """Return the folder for `key`. If there is none, `make` fills an empty one first.

    If the cache cannot be written, the folder is a temporary one that lasts until the exit.
    """
    try:
        return _entry(cache_root(), key, make)
    except OSError as error:
        reason = error.strerror
    try:
        entry = _entry(temporary_root(), key, make)
    except OSError:
        raise NoCache(
            f"cannot write to the cache in {cache_root()} or to a temporary folder: {reason}. "
            "Free some space, or set TFBERT_CACHE to a folder you can write to."
        ) from None
    warn_of_no_cache(cache_root(), "TFBERT_CACHE")
    return entry


@cache
def temporary_root() -> Path:
    folder = tempfile.mkdtemp(prefix="tfbert-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@cache
def warn_of_no_cache(folder: Path, variable: str) -> None:
    """Warn once for each cache."""
    warn(
        f"the cache in {folder} is full or read-only, so nothing is kept for the next run. "
        f"Free some space, or set {variable} to a folder you can write to."
    )


def forget(entry: Path) -> None:
    try:
        with _lock(entry):
            _drop(entry)
    except OSError as error:
        raise NoCache(
            f"{entry} is damaged, and cannot be removed: {error.strerror}. Set TFBERT_CACHE to a "
            "folder you can write to."
        ) from None


def _entry(root: Path, key: str, make: Callable[[Path], None]) -> Path:
    limit = _limit_bytes()
    entry = root / "entries-v1" / key
    if entry.is_dir():
        with suppress(OSError):  # a read-only cache still gives what it has
            os.utime(entry)
        return entry
    with _lock(entry):
        if not entry.is_dir():  # another run may have made it meanwhile
            with atomic(entry) as spare:
                spare.mkdir()
                make(spare)
            os.utime(entry)
    _trim(entry.parent, limit)
    return entry


def _lock(entry: Path, timeout: float = -1) -> FileLock:
    return FileLock(entry.parent.with_name("locks") / entry.name, timeout=timeout)


def _drop(entry: Path) -> None:
    # Renamed first, so that a kill in mid-removal cannot leave half an entry under its key.
    if entry.exists():
        remove(entry.rename(entry.with_name(f".{entry.name}.{time.time_ns()}.partial")))


def _limit_bytes() -> float:
    text = os.environ.get("TFBERT_CACHE_GIB", _DEFAULT_LIMIT_GIB)
    try:
        return float(text) * 2**30
    except ValueError:
        raise TfbertError(f"TFBERT_CACHE_GIB is {text!r}; give a number, such as 10.") from None


def _trim(entries: Path, limit: float) -> None:
    """Remove what killed runs left, then the least recently used entries past the limit."""
    found = []
    for entry in entries.iterdir():
        # A held lock means that a live run is writing; a missing file, that one is trimming.
        with suppress(Timeout, FileNotFoundError):
            if entry.name.endswith(".partial"):
                with _lock(entries / entry.name.split(".")[1], timeout=0):
                    remove(entry)
            else:
                size = sum(file.stat().st_size for file in entry.iterdir())
                found.append((entry.stat().st_mtime, size, entry))
    total = 0
    for used, size, entry in sorted(found, reverse=True):
        total += size
        if total > limit and time.time() - used > _SECONDS_IN_USE:
            with suppress(Timeout), _lock(entry, timeout=0):
                _drop(entry)
