"""A file that can be read many times, and that is unpacked on the way if it is compressed."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from tfbert._base.errors import TfbertError, first_line, listing
from tfbert._data.readers import limits
from tfbert._data.tfrecord import is_tfrecord

BLOCK = 1 << 20
ZIP = b"PK\x03\x04"
_HIDDEN_OR_FOLDER = re.compile(r"(^|/)[._]|/$")
_COMPRESSED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zip", ".zlib", ".zz")
SHARD_NUMBER = re.compile(r"-\d+-of-\d+$")
_NUMBERED_SHARD = ".shard"  # stands for the suffix of one that has none
SHARD_SUFFIXES = (".tfrecord", ".tfrecords", ".tfrec", _NUMBERED_SHARD)
# Each format's first bytes, as a pattern, and the function that opens it.
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[Path], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh\d1AY&SY", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}


@dataclass(frozen=True)
class File:
    name: str  # what messages call it
    open: Callable[[], IO[bytes]]
    size: int  # unpacked
    suffix: str  # of what it holds
    compression: str = ""

    def __str__(self) -> str:
        return self.name

    def head(self, size: int = 1 << 16) -> bytes:
        with self.open() as file:
            return file.read(size)

    def text(self, encoding: str, newline: str | None = "") -> io.TextIOWrapper:
        return io.TextIOWrapper(self.open(), encoding, newline=newline)

    def require_short_lines(self) -> None:
        """Refuse a line so long that it would fill the memory, since a line is read whole."""
        if self.size <= limits.CELL:
            return
        line_size = 0
        with self.open() as file:
            while block := file.read(BLOCK):
                if b"\n" in block or b"\r" in block:
                    line_size = 0
                else:
                    line_size += len(block)
                if line_size >= limits.CELL:
                    raise limits.large_cell(self)


def open_file(path: Path, name: str | None = None) -> File:
    """Open a file, or the one file that it holds compressed. Messages call it `name`."""
    size = path.stat().st_size
    on_disk = File(name or str(path), lambda: path.open("rb"), size, path.suffix.lower())
    head = on_disk.head(16)
    for compression, (signature, opener) in _COMPRESSIONS.items():
        if re.match(signature, head):
            return _unpacked(on_disk, partial(opener, path), inner_suffix(path), compression)
    if _is_zlib_tfrecord(on_disk):
        return _unpacked(on_disk, partial(_open_zlib, path), inner_suffix(path), "zlib")
    if not head.startswith(ZIP):
        return on_disk
    with damaged(on_disk, "zip or xlsx"), zipfile.ZipFile(path) as archive:
        unpacked_size = sum(member.file_size for member in archive.infolist())
        limits.check_expansion(on_disk, on_disk.size, unpacked_size)
        names = [name for name in archive.namelist() if not _HIDDEN_OR_FOLDER.search(name)]
    if "[Content_Types].xml" in names:  # a workbook
        return on_disk
    if len(names) != 1:
        raise TfbertError(
            f"{on_disk} is an archive of {len(names):,} files ({listing(names, most=4)}). Unpack "
            "it and give one of them; save a spreadsheet as xlsx or CSV."
        )
    return _unpacked(
        on_disk, partial(_member, path, names[0]), Path(names[0]).suffix.lower(), "zip"
    )


def inner_suffix(path: Path) -> str:
    """Return `.csv` for `a.csv`, `a.csv.gz` and `a.csv-00001-of-00008`."""
    name = Path(path.stem).name if path.suffix.lower() in _COMPRESSED_SUFFIXES else path.name
    whole = SHARD_NUMBER.sub("", name)
    suffix = Path(whole).suffix.lower()
    return suffix or (_NUMBERED_SHARD if whole != name else "")


def _is_zlib_tfrecord(file: File) -> bool:
    unpacker = zlib.decompressobj()
    try:
        head = unpacker.decompress(file.head(4096), 16)
    except zlib.error:
        return False
    return is_tfrecord(head) or (unpacker.eof and not head)  # a shard may be empty


def _open_zlib(path: Path) -> IO[bytes]:
    # Arrow's gzip reads zlib's frame too.
    return io.BufferedReader(pa.CompressedInputStream(str(path), "gzip"))


def without_byte_order_marks(lines: Iterable[str]) -> Iterator[str]:
    """Yield lines without the marks that are left inside files that were joined end to end."""
    return (line.removeprefix("\ufeff") for line in lines)


@contextmanager
def damaged(source: object, kind: str) -> Iterator[None]:
    """Report the file as damaged if a library's parser, which may raise anything, fails on it."""
    try:
        yield
    except TfbertError:
        raise
    except Exception as error:
        raise TfbertError(
            f"{source} is a damaged {kind} file ({first_line(error)}). Write or download it again."
        ) from None


def _member(path: Path, name: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:  # the member keeps the file open
        return archive.open(name)


def _unpacked(
    on_disk: File, opener: Callable[[], IO[bytes]], suffix: str, compression: str
) -> File:
    size = 0
    with damaged(on_disk, compression), opener() as file:
        while block := file.read(BLOCK):
            size += len(block)
            limits.check_expansion(on_disk, on_disk.size, size)
    inner = File(on_disk.name, opener, size, suffix, compression)
    head = inner.head(512)
    signatures = [ZIP, *(signature for signature, _ in _COMPRESSIONS.values())]
    is_tar = head[257:262] == b"ustar"
    if is_tar or any(re.match(signature, head) for signature in signatures):
        raise TfbertError(f"{on_disk} holds another archive. Unpack it first.")
    return inner
