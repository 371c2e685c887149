"""Delimited text. The dialect is the one reading that is consistent over the whole file."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._data.encoding import find_encoding
from tfbert._data.header import has_header
from tfbert._data.table import Reading, Table
from tfbert._errors import TfbertError

_DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "pipe", "@": "@"}
_BY_SUFFIX = {".tsv": "\t", ".tab": "\t", ".csv": ","}
_SAMPLE_ROWS = 200
_CHUNK_ROWS = 20_000
_MOST_TITLE_ROWS = 5
_LARGEST_CELL = 1 << 26

Row = tuple[int, list[str]]  # its first line, and its fields


@dataclass(frozen=True)
class _Dialect:
    path: Path
    encoding: str
    delimiter: str | None  # None: a line is one field
    quoted: bool

    def rows(self) -> Iterator[Row]:
        """The rows that are not blank."""
        with self.path.open(encoding=self.encoding, newline="") as file:
            reader = csv.reader(
                file,
                delimiter=self.delimiter or "\uffff",  # a noncharacter, which no text holds
                quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
                skipinitialspace=self.quoted and self._has_space_before_quotes(),
                strict=True,
            )
            line = 1
            try:
                for fields in reader:
                    if any(map(str.strip, fields)) or (fields == [""] and self.quoted):
                        yield line, fields
                    line = reader.line_num + 1
            except csv.Error as error:
                raise _Inconsistent(line, f"has a broken quote or field ({error})") from None

    def _has_space_before_quotes(self) -> bool:
        """Typed files put a space after every delimiter, the first line's too."""
        with self.path.open(encoding=self.encoding) as file:
            first = file.readline(1 << 16)
        mark = self.delimiter or "\uffff"
        bare = re.sub('"[^"]*"', "x", first)
        return 0 < bare.count(mark) == bare.count(mark + " ")

    def __str__(self) -> str:
        if self.delimiter is None:
            return "one column"
        name = _DELIMITERS.get(self.delimiter, repr(self.delimiter))
        return f"{name}-separated" + ("" if self.quoted else ", quoting off")


class _Inconsistent(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line} {problem}")
        self.line = line


@dataclass(frozen=True)
class _Grid:
    dialect: _Dialect
    columns: list[pa.ChunkedArray]
    lines: np.ndarray
    title_rows: int


def read_delimited(path: Path, reading: Reading) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), _LARGEST_CELL))
    encoding = find_encoding(path, reading.encoding)
    grid = _choose(path, encoding, reading)
    columns, lines = grid.columns, grid.lines
    header = reading.header == "yes"
    if reading.header == "auto":
        header = has_header([column[:5000].to_pylist() for column in columns])
    names = [column[0].as_py().strip() if header else str(i) for i, column in enumerate(columns)]
    how = f"{grid.dialect}, {encoding.removesuffix('-sig')}, {'with' if header else 'no'} header"
    if grid.title_rows:
        how += f", the title above line {lines[0]} left out"
    first = int(header)
    return Table(str(path), tuple(names), tuple(c[first:] for c in columns), how, lines[first:])


def _choose(path: Path, encoding: str, reading: Reading) -> _Grid:
    quotings = {"auto": (True, False), "on": (True,), "off": (False,)}[reading.quoting]
    if reading.delimiter is None:
        delimiters = list(_DELIMITERS)
    else:
        spelled = {"tab": "\t", "\\t": "\t", "none": ""}
        delimiters = [spelled.get(reading.delimiter, reading.delimiter)]
    grids, failures = [], []
    for delimiter in filter(None, delimiters):
        try:
            if grid := _with_delimiter(path, encoding, delimiter, quotings):
                grids.append(grid)
        except _Inconsistent as failure:
            failures.append((failure.line, delimiter, failure))
    # Prose holds commas and the like, but no tabs.
    expected = ["\t", _BY_SUFFIX.get(path.suffix.lower())]
    for likely in expected:
        if chosen := [grid for grid in grids if grid.dialect.delimiter == likely]:
            return chosen[0]
    if len(grids) == 1:
        return grids[0]
    if grids:
        raise TfbertError(
            f"{path} can be read as {' or as '.join(str(grid.dialect) for grid in grids)}. "
            "Say which with --delimiter."
        )
    if failures:
        _, delimiter, problem = max(failures, key=lambda f: (f[1] in expected, f[0]))
        raise TfbertError(
            f"{path} looks {_Dialect(path, encoding, delimiter, True)}, but {problem}. Mend that "
            "line, or set --delimiter and --quoting; --delimiter none reads each line as one text."
        )
    return _one_column(path, encoding, reading)


def _with_delimiter(
    path: Path, encoding: str, delimiter: str, quotings: tuple[bool, ...]
) -> _Grid | None:
    """Read the file, or return None if its first rows do not look delimited in this way."""
    grids, failures = [], []
    for quoted in quotings:
        dialect = _Dialect(path, encoding, delimiter, quoted)
        if (width := _usual_width(dialect)) > 1:
            try:
                grids.append(_read(dialect, width))
            except _Inconsistent as failure:
                failures.append(failure)
        if grids and _no_row_spans_lines(grids[0]):
            break
    if len(grids) == 2 and len(grids[0].lines) != len(grids[1].lines):
        raise TfbertError(
            f"{path} has {len(grids[0].lines):,} rows if quotes enclose fields and "
            f"{len(grids[1].lines):,} if they are plain text. Say which with --quoting on or off."
        )
    if failures and not grids:
        raise max(failures, key=lambda failure: failure.line)
    return grids[0] if grids else None


def _no_row_spans_lines(grid: _Grid) -> bool:
    breaks = (pc.match_substring_regex(column, "[\r\n]") for column in grid.columns)
    return not any(pc.any(found).as_py() for found in breaks)


def _usual_width(dialect: _Dialect) -> int:
    """The number of fields that most of the first rows share, or 1."""
    widths: list[int] = []
    try:
        for _, fields in islice(dialect.rows(), _SAMPLE_ROWS):
            widths.append(len(fields))
    except _Inconsistent:
        pass  # the full read names the line
    titles = next((i for i, width in enumerate(widths) if width > 1), len(widths))
    if titles > _MOST_TITLE_ROWS or len(widths) - titles <= titles:
        return 1
    width, count = Counter(widths[titles:]).most_common(1)[0]
    # Unquoted commas make a table ragged, yet leave a delimiter on every line, as prose does not.
    if count >= 0.8 * (len(widths) - titles):
        return width
    return widths[0] if min(widths) > 1 else 1


def _read(dialect: _Dialect, width: int) -> _Grid:
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    lines = []
    rows = dialect.rows()
    batch = list(islice(rows, _CHUNK_ROWS))
    titles = _title_rows(batch, width)
    batch = batch[titles:]
    while batch:
        for line, fields in batch:
            if len(fields) != width:
                raise _Inconsistent(line, f"has {len(fields)} fields where others have {width}")
        lines.append(np.array([line for line, _ in batch]))
        for chunk, cells in zip(chunks, zip(*(f for _, f in batch), strict=True), strict=True):
            chunk.append(pa.array(cells, pa.large_string()))
        batch = list(islice(rows, _CHUNK_ROWS))
    if not lines:
        raise TfbertError(f"{dialect.path} is empty. Give a file with rows in it.")
    return _Grid(dialect, [pa.chunked_array(c) for c in chunks], np.concatenate(lines), titles)


def _title_rows(rows: list[Row], width: int) -> int:
    """Count the one-cell rows that stand above a header."""
    for count, (_, fields) in enumerate(rows[: _MOST_TITLE_ROWS + 1]):
        if len(fields) == width and sum(bool(field.strip()) for field in fields) > 1:
            body = [fields for _, fields in rows[count : count + 5000] if len(fields) == width]
            return count if count and has_header([list(c) for c in zip(*body, strict=True)]) else 0
    return 0


def _one_column(path: Path, encoding: str, reading: Reading) -> _Grid:
    is_table = path.suffix.lower() in _BY_SUFFIX and reading.delimiter != "none"
    quoted = reading.quoting == "on" or (reading.quoting == "auto" and is_table)
    try:
        return _read(_Dialect(path, encoding, None, quoted), 1)
    except _Inconsistent as problem:
        raise TfbertError(
            f"{path}: {problem}. Mend that line, or set --delimiter and --quoting."
        ) from None
