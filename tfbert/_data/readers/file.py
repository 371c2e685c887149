"""A file that can be read many times, and that is unpacked on the way if it is compressed."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from tfbert._base.errors import TfbertError, first_line, listing
from tfbert._data.readers import limits

BLOCK = 1 << 20
ZIP = b"PK\x03\x04"
PACKED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zip")
_PACKINGS: dict[str, tuple[bytes, Callable[[Path], Any]]] = {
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
    packing: str = ""

    def __str__(self) -> str:
        return self.name

    def head(self, size: int = 1 << 16) -> bytes:
        with self.open() as file:
            return file.read(size)

    def text(self, encoding: str, newline: str | None = "") -> io.TextIOWrapper:
        return io.TextIOWrapper(self.open(), encoding, newline=newline)

    def require_short_lines(self) -> None:
        """A line is read whole, so one without an end would fill the memory."""
        if self.size <= limits.CELL:
            return
        run = 0
        with self.open() as file:
            while block := file.read(BLOCK):
                run = 0 if b"\n" in block or b"\r" in block else run + len(block)
                if run >= limits.CELL:
                    raise limits.large_cell(self)


def open_file(path: Path, name: str | None = None) -> File:
    """`name` stands for the path in messages."""
    size = path.stat().st_size
    plain = File(name or str(path), lambda: path.open("rb"), size, path.suffix.lower())
    head = plain.head(16)
    for packing, (mark, opener) in _PACKINGS.items():
        if re.match(mark, head):
            return _unpacked(plain, partial(opener, path), inner_suffix(path), packing)
    if not head.startswith(ZIP):
        return plain
    with damaged(plain, "zip or xlsx"), zipfile.ZipFile(path) as archive:
        limits.check_expansion(plain, plain.size, sum(i.file_size for i in archive.infolist()))
        names = [name for name in archive.namelist() if not re.search(r"(^|/)[._]|/$", name)]
    if "[Content_Types].xml" in names:  # a workbook
        return plain
    if len(names) != 1:
        raise TfbertError(
            f"{plain} is an archive of {len(names):,} files ({listing(names, most=4)}). Unpack it "
            "and give one of them; save a spreadsheet as xlsx or CSV."
        )
    return _unpacked(plain, partial(_member, path, names[0]), Path(names[0]).suffix.lower(), "zip")


def inner_suffix(path: Path) -> str:
    """`.csv` for both `a.csv` and `a.csv.gz`."""
    return (Path(path.stem) if path.suffix.lower() in PACKED_SUFFIXES else path).suffix.lower()


@contextmanager
def damaged(source: object, kind: str) -> Iterator[None]:
    """Around a library's parser, which may raise anything on a broken file."""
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


def _unpacked(plain: File, opener: Callable[[], IO[bytes]], suffix: str, packing: str) -> File:
    size = 0
    with damaged(plain, packing), opener() as file:
        while block := file.read(BLOCK):
            limits.check_expansion(plain, plain.size, size := size + len(block))
    inner = File(plain.name, opener, size, suffix, packing)
    head = inner.head(512)
    marks = [ZIP, *(mark for mark, _ in _PACKINGS.values())]
    if head[257:262] == b"ustar" or any(re.match(mark, head) for mark in marks):
        raise TfbertError(f"{plain} holds another archive. Unpack it first.")
    return inner
