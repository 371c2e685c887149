"""Files in an object store, through pyarrow. It finds each store's credentials by itself."""

import hashlib
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, Any

from tfbert._base.cache import temporary_root
from tfbert._base.errors import TfbertError, clip, first_line
from tfbert._base.files import atomic

_BYTES_IN_A_REQUEST = 1 << 25


@dataclass(frozen=True)
class StoreFile:
    url: str
    name: str  # below the folder that was listed
    size: int
    modified: int | None

    def open(self) -> IO[bytes]:
        """Only the ranges that are read are fetched."""
        return io.BufferedReader(_Ranges(self.url))

    def download(self, path: Path) -> None:
        with self.open() as stream, atomic(path) as temporary, temporary.open("wb") as file:
            shutil.copyfileobj(stream, file, _BYTES_IN_A_REQUEST)

    def local_copy(self) -> Path:
        """It lasts until the exit."""
        path = temporary_root() / listing_digest([self]) / PurePosixPath(self.url).name
        if not path.exists():
            self.download(path)
        return path


def list_files(url: str) -> list[StoreFile]:
    """Return the one file that `url` names, under the name "", or else all that lie below it."""
    from pyarrow import fs

    with _using(url, "read") as (store, key):
        found = store.get_file_info(key)
        if found.is_file:
            return [StoreFile(url, "", found.size, found.mtime_ns)]
        below = store.get_file_info(fs.FileSelector(key, allow_not_found=True, recursive=True))
    files = []
    for each in below:
        name = each.path.removeprefix(key).lstrip("/")
        if ".." in name.split("/"):
            raise TfbertError(f"{url} holds {clip(name)!r}, which leads out of it. Rename that.")
        if each.is_file:
            files.append(StoreFile(f"{url}/{name}", name, each.size, each.mtime_ns))
    return files


def folder_copy(url: str) -> Path:
    """Return a local copy, which lasts until the exit."""
    files = list_files(url)
    folder = temporary_root() / listing_digest(files) / PurePosixPath(url).name
    for file in files:
        if not (folder / file.name).exists():
            file.download(folder / file.name)
    return folder


def listing_digest(files: list[StoreFile]) -> str:
    return hashlib.sha256(repr(sorted(map(repr, files))).encode()).hexdigest()[:32]


def upload(path: Path, url: str) -> None:
    """A store shows an object only once all of it has arrived.

    pyarrow's `copy_files` does not report a failed upload. And a stream is published when it is
    closed, even by an exception, so the file goes in one call that nothing can interrupt.
    """
    import pyarrow as pa

    with _using(url, "write") as (store, key), pa.memory_map(str(path)) as file:
        content = file.read_buffer()
        with store.open_output_stream(key, compression=None) as stream:
            stream.write(content)


def delete(url: str) -> None:
    with _using(url, "write") as (store, key):
        store.delete_file(key)


def require_bucket(url: str) -> None:
    """Find a wrong name or missing credentials before any work is done."""
    with _using(url, "write") as (store, key):
        if (
            not url.startswith("hf://")
            and store.get_file_info(key.split("/")[0]).type.name == "NotFound"
        ):
            raise FileNotFoundError("there is no such bucket")


@contextmanager
def _using(url: str, action: str) -> Iterator[tuple[Any, str]]:
    scheme, _, key = url.partition("://")
    try:
        yield _file_system(scheme, key.split("/")[0], os.environ.get("AWS_ENDPOINT_URL")), key
    except TfbertError:
        raise
    except Exception as error:  # each store's client has errors of its own
        raise TfbertError(
            f"cannot {action} {url}: {clip(first_line(error), 300).rstrip('.')}. Check the URL, "
            "the connection and your credentials."
        ) from None


@lru_cache(8)
def _file_system(scheme: str, bucket: str, endpoint: str | None) -> Any:
    """`endpoint` is read by pyarrow. It is here so that another one gets another client."""
    from pyarrow import fs

    if scheme == "hf":
        from huggingface_hub import HfFileSystem

        return fs.PyFileSystem(fs.FSSpecHandler(HfFileSystem()))
    return fs.FileSystem.from_uri(f"{scheme}://{bucket}")[0]


class _Ranges(io.RawIOBase):
    """Words the store's failures, which a parser would otherwise report as damage."""

    def __init__(self, url: str) -> None:
        self._url = url
        with _using(url, "read") as (store, key):
            self._file = store.open_input_file(key)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        with _using(self._url, "read"):
            return self._file.readinto(buffer)
