"""From whatever the user gave as DATA to a table."""

import os
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tfbert._data.delimited import read_delimited
from tfbert._data.records import from_python, read_json_lines
from tfbert._data.table import Reading, Table
from tfbert._errors import TfbertError, first_line, nearest

_SAMPLE = "sample:"
_SAMPLES = Path(__file__).parents[1] / "_samples"


def read_table(data: Any, reading: Reading) -> Table:
    if not isinstance(data, str | os.PathLike):
        return from_python(data)
    path = locate(str(data))
    try:
        with path.open("rb") as file:
            head = file.read(4096)
        if head.startswith(b"PAR1"):
            table = _read_parquet(path)
        elif path.suffix.lower() in (".jsonl", ".ndjson", ".json") or _is_json_lines(head):
            table = read_json_lines(path, reading)
        else:
            table = read_delimited(path, reading)
    except OSError as error:
        raise TfbertError(f"cannot read {path}: {error.strerror}. Check the file.") from None
    if not table.columns or not len(table):
        raise TfbertError(f"{path} has column names but no rows. Give a file with rows in it.")
    return table


def locate(name: str) -> Path:
    """The file that a setting names. `sample:` files come with the package."""
    if name.startswith("tfds:"):
        raise TfbertError(f"{name}: TFDS sources are not supported. Save the data as CSV.")
    is_sample = name.startswith(_SAMPLE)
    path = _SAMPLES / name.removeprefix(_SAMPLE) if is_sample else Path(name).expanduser()
    if path.is_file():
        return path
    if path.exists():
        raise TfbertError(
            f"{name} is not a regular file. Give a CSV, TSV, JSON Lines or Parquet file."
        )
    beside = [file.name for file in path.parent.glob("*")]
    raise TfbertError(f"there is no file {name}.{nearest(path.name, beside) or ' Check the path.'}")


def portable(name: str) -> str:
    """The same file, named so that it is found from any folder."""
    return name if name.startswith(_SAMPLE) else str(locate(name).resolve())


def _is_json_lines(head: bytes) -> bool:
    return re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"[^"]*"\s*:', head) is not None


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise TfbertError(
            f"{path} is a damaged Parquet file ({first_line(error)}). Write or download it again."
        ) from None
    columns = tuple(
        pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column
        for column in table.columns
    )
    return Table(str(path), tuple(table.column_names), columns, "Parquet")


def write_parquet(table: Table, path: Path) -> None:
    import pyarrow.parquet as pq

    pq.write_table(pa.table(list(table.columns), names=list(table.names)), path)
