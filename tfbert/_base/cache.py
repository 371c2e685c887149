"""A size-limited cache of folders, keyed by content. It survives kills and parallel runs.

It holds what users' texts were turned into, so only its owner may read it.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._base.files import atomic, remove

_DEFAULT_LIMIT_GIB = 10.0
CHECKSUM = ".checksum"  # a file in each entry
_OWN_FOLDERS = ("entries-v1", "locks", "xla")
_IN_USE = ".in-use"  # locked for as long as a temporary folder's process lives
_SECONDS_IN_USE = 60  # an entry this fresh may be about to be opened by another run


def cache_root() -> Path:
    folder = os.environ.get("TFBERT_CACHE")
    if folder:
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfbert"


class NoCache(TfbertError):
    """Neither the cache nor a temporary folder can be written."""


def cached(key: str, make: Callable[[Path], None]) -> Path:
    """Return the folder for `key`. If none is whole, `make` fills an empty one first.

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


def cached_files(key: str, files: Mapping[str, bytes]) -> Path:
    """Return the folder for `key`, which holds these files."""

    def write(entry: Path) -> None:
        for name, content in files.items():
            (entry / name).write_bytes(content)

    return cached(key, write)


def make_private(root: Path) -> None:
    """Make a cache's folders, or close them to other users. Raise OSError if that fails."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    folders = [root / name for name in _OWN_FOLDERS]
    for folder in folders:
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)
    if set(root.iterdir()) == set(folders):  # otherwise the root has other uses, as /tmp has
        with suppress(PermissionError):
            root.chmod(0o700)


@cache
def temporary_root() -> Path:
    """Return a private folder that is removed at exit, or by the next run if this one is killed."""
    folder = Path(tempfile.mkdtemp(prefix="tfbert-"))
    _remove_abandoned_folders(folder.stat().st_uid)
    # Locked before it has its name, so that no other process takes it for abandoned.
    lock = FileLock(folder / "starting", thread_local=False)
    lock.acquire()
    (folder / "starting").rename(folder / _IN_USE)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    atexit.register(lock.release)
    return folder


def _remove_abandoned_folders(owner: int) -> None:
    for lock_file in Path(tempfile.gettempdir()).glob(f"tfbert-*/{_IN_USE}"):
        with suppress(OSError):  # Timeout is one too
            if lock_file.parent.lstat().st_uid == owner:
                with FileLock(lock_file, timeout=0):
                    shutil.rmtree(lock_file.parent)


@cache
def warn_of_no_cache(folder: Path, variable: str) -> None:
    """Warn once for each cache."""
    warn(
        f"the cache in {folder} is full or read-only, so nothing is kept for the next run. "
        f"Free some space, or set {variable} to a folder you can write to."
    )


def file_checksum(file: Path) -> str:
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def _entry(root: Path, key: str, make: Callable[[Path], None]) -> Path:
    limit = _limit_bytes()
    entry = root / "entries-v1" / key
    if _is_whole(entry):
        with suppress(OSError):  # a read-only cache still gives what it has
            make_private(root)
            os.utime(entry)
            _remove_leftovers(entry.parent)
        return entry
    make_private(root)
    with _lock(entry):
        if not _is_whole(entry):  # another run may have made it meanwhile
            _drop(entry)
            with atomic(entry) as temporary:
                temporary.mkdir()
                make(temporary)
                (temporary / CHECKSUM).write_bytes(_checksums(temporary))
            os.utime(entry)
    _remove_leftovers(entry.parent)
    _trim(entry.parent, limit)
    return entry


def _checksums(entry: Path) -> bytes:
    files = sorted(file for file in entry.rglob("*") if file.is_file() and file.name != CHECKSUM)
    lines = (f"{file_checksum(file)}  {file.relative_to(entry)}\n" for file in files)
    return "".join(lines).encode()


def _is_whole(entry: Path) -> bool:
    try:
        return (entry / CHECKSUM).read_bytes() == _checksums(entry)
    except OSError:
        return False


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


def _remove_leftovers(entries: Path) -> None:
    for temporary in entries.glob(".*.partial"):
        # A held lock means that a live run is writing; a missing file, that one is removing it.
        entry = entries / temporary.name.split(".")[1]
        with suppress(Timeout, FileNotFoundError), _lock(entry, timeout=0):
            remove(temporary)


def _trim(entries: Path, limit: float) -> None:
    """Remove the least recently used entries past the limit."""
    found = []
    for entry in entries.glob("[!.]*"):
        with suppress(FileNotFoundError):  # another run is trimming
            size = sum(file.stat().st_size for file in entry.iterdir())
            found.append((entry.stat().st_mtime, size, entry))
    total = 0
    for used, size, entry in sorted(found, reverse=True):
        total += size
        if total > limit and time.time() - used > _SECONDS_IN_USE:
            with suppress(Timeout), _lock(entry, timeout=0):
                _drop(entry)
