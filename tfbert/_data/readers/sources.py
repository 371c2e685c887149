"""From whatever the user gave as DATA to a table."""

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.errors import TfbertError, nearest
from tfbert._base.urls import store_url, without_file_scheme
from tfbert._data.readers import limits, tfds
from tfbert._data.readers.file import open_file
from tfbert._data.readers.folders import open_folder
from tfbert._data.readers.lines import open_line_pairs
from tfbert._data.readers.records import from_python
from tfbert._data.readers.shards import in_order, open_files, open_one
from tfbert._data.readers.store_data import open_store, store_files
from tfbert._data.readers.table import Chunks, Reading, Table, join

STANDARD_INPUT = "-"
_SAMPLE = "sample:"
_SAMPLES = Path(__file__).parents[2] / "_samples"


def read_table(data: Any, reading: Reading) -> Table:
    return join(open_source(data, reading)())


def open_source(data: Any, reading: Reading) -> Chunks:
    """Open any source of data. It gives at least one chunk, and no empty one."""
    if not isinstance(data, str | os.PathLike):
        table = replace(from_python(data), reading=reading)
        return lambda: iter([table])
    name = without_file_scheme(data)
    with _reporting_os_errors(name):
        url = store_url(name)
        paths = [] if url else locate(name)
        if url:
            chunks = open_store(url, reading)
        elif name == STANDARD_INPUT:
            name = "standard input"
            chunks = open_one(open_file(Path(_saved(sys.stdin).name), name), reading)
        elif not paths:
            chunks = tfds.open_named(name, reading)
        elif _file_pair(name):
            chunks = open_line_pairs(name, paths, reading)
        elif paths[0].is_dir():
            chunks = open_folder(paths[0], reading)
        else:
            chunks = open_files(name, paths, reading)

    def checked() -> Iterator[Table]:
        rows = 0
        with _reporting_os_errors(name):
            for table in filter(len, chunks()):
                _check_size(table)
                rows += len(table)
                yield replace(table, reading=reading)
        if not rows:
            raise TfbertError(f"{name} has no rows. Give data with rows in it.")

    return checked


def locate(name: str) -> list[Path]:
    """Return the files, or the one folder, that a setting names, if it lies on this machine."""
    url = store_url(name)
    if url:
        store_files(url)
        return []
    name = without_file_scheme(name)
    if name == STANDARD_INPUT or name.startswith(tfds.PREFIX):
        return []
    pair = _file_pair(name)
    if pair:
        return pair
    if name.startswith(_SAMPLE):
        path = _SAMPLES / name.removeprefix(_SAMPLE)
    else:
        path = Path(os.path.expanduser(name))  # noqa: PTH111  (Path's raises for an unknown user)
    if name and (path.is_file() or path.is_dir()):
        return [path]
    if name and path.exists():
        raise TfbertError(f"{name} is not a regular file. Save the data to one first.")
    if re.search(r"[*?\[]", name):
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        files = in_order(match for match in matches if match.is_file())
        if files:
            return files
        raise TfbertError(f"no file matches {name}. Check the pattern.")
    parts = name.split(",")
    if len(parts) > 1 and any(map(_is_file, parts)):
        missing = [part for part in parts if not _is_file(part)] or [name]
        raise TfbertError(f"there is no file {missing[0]}. Give two files, as SOURCES,TARGETS.")
    beside = [file.name for file in path.parent.glob("*")]
    advice = nearest(path.name, beside) or " Check the path."
    raise TfbertError(f"there is no file {name}.{advice}")


@lru_cache(maxsize=1)
def _saved(stream: TextIO | None) -> IO[bytes]:
    """Copy a pipe to a temporary file, because a source is read more than once."""
    if stream is None or stream.isatty():
        raise TfbertError("nothing is piped to standard input. Pipe data in, or give a file.")
    copy = tempfile.NamedTemporaryFile(prefix="tfbert-")  # noqa: SIM115  (it lasts until the exit)
    shutil.copyfileobj(stream.buffer, copy)
    copy.flush()
    return copy


def _file_pair(name: str) -> list[Path]:
    """Return the two files of `SOURCES,TARGETS`, whose own names may hold commas. Else []."""
    if os.path.lexists(name):
        return []
    for comma in re.finditer(",", name):
        halves = (name[: comma.start()], name[comma.end() :])
        if all(map(_is_file, halves)):
            return [Path(half).expanduser() for half in halves]
    return []


def _is_file(name: str) -> bool:
    return os.path.isfile(os.path.expanduser(name))  # noqa: PTH111, PTH113  (these never raise)


def portable(name: str) -> str:
    """Return a name for the same source that is found from any folder."""
    if name.startswith(tfds.PREFIX):
        return tfds.portable(name)
    if name == STANDARD_INPUT:
        raise TfbertError("a run must be able to read its data again. Save it to a file first.")
    if name.startswith(_SAMPLE) or store_url(name):
        return name
    name = without_file_scheme(name)
    pair = _file_pair(name)
    if pair:
        return ",".join(str(file.resolve()) for file in pair)
    path = Path(name).expanduser()
    if path.exists():
        return str(path.resolve())
    return str(glob.escape(str(Path.cwd())) / path)  # it is a pattern


@contextmanager
def _reporting_os_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TfbertError(
            f"cannot read {error.filename or name}: {error.strerror or error}. Check the file."
        ) from None


def _check_size(table: Table) -> None:
    limits.check_columns(table.source, len(table.names))
    for column in table.columns:
        if column.type not in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            continue
        longest = pc.max(pc.binary_length(column)).as_py() or 0
        if longest > limits.CELL:
            raise limits.large_cell(table.source)
