"""Rows of text cells, from a delimited file or a sheet: what stands above them, and their table."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from tfbert._base.console import warn
from tfbert._base.errors import clip
from tfbert._base.options import option
from tfbert._data.readers.header import has_header, is_surely_header, names_a_lone_column
from tfbert._data.readers.table import TEXT, Reading, Table

SAMPLE_ROWS = 2000
MOST_TITLE_ROWS = 10
_CHUNK_ROWS = 20_000
_CHUNK_WEIGHT = 1 << 23

GridRow = tuple[int, list[str]]  # its first line, and its fields
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Top:
    """What stands above the data: rows of a title, then a header. Either may be absent."""

    titles: int  # rows above the header
    names: tuple[str, ...] | None
    line: int  # of the first row that is no title

    @property
    def rows(self) -> int:
        return self.titles if self.names is None else self.titles + 1

    def describe(self, unit: str) -> str:
        words = "no header" if self.names is None else "with header"
        if self.titles:
            words += f", the title above {unit} {self.line} left out"
        return words


def sure_header(sample: list[GridRow], reading: Reading) -> int | None:
    """Return the index of the first of the top rows that plainly names columns."""
    if reading.header == "no":
        return None
    most_titles = MOST_TITLE_ROWS if reading.skip_lines is None else 0
    for index, (_, fields) in enumerate(sample[: most_titles + 1]):
        if is_surely_header(fields) and not _recurs(fields, sample):
            return index
    return None


def _recurs(names: list[str], sample: list[GridRow]) -> bool:
    """Return whether a name stands in its column again, which makes it a class and no name."""
    others = (row for _, row in sample if len(row) == len(names) and row != names)
    return any(
        cell == name and name.strip()
        for row in others
        for cell, name in zip(row, names, strict=True)
    )


def find_top(sample: list[GridRow], width: int, reading: Reading) -> Top:
    """Find the title and the header in `sample`, the first rows that are not empty."""
    titles, is_header = _count_titles(sample, width, reading)
    line, fields = sample[titles]
    if width == 1:
        is_header = _heads_texts(fields[0], is_header, reading)
    if reading.header == "no" or not (reading.header == "yes" or is_header):
        return Top(titles, None, line)
    names = [name.strip() for name in fields]
    below = sample[titles + 1 :]
    if len(names) < width and has_row_numbers(below) and any(row[-1].strip() for _, row in below):
        names.insert(0, "")  # R gives its column of row numbers no name
    return Top(titles, tuple(with_width(names, width)), line)


def _count_titles(sample: list[GridRow], width: int, reading: Reading) -> tuple[int, bool]:
    """Return the number of title rows, and whether the row after them looks like a header."""
    header = sure_header(sample, reading)
    if header is not None:
        _, first = sample[0]
        if header == 0 or _is_title(first) or not _starts_with_header(sample, width):
            return header, True
    if reading.skip_lines is None and width > 1:
        top = enumerate(sample[: MOST_TITLE_ROWS + 1])
        titles = next((index for index, (_, fields) in top if not _is_title(fields)), 0)
        if titles and _starts_with_header(sample[titles:], width):
            return titles, True
    return 0, _starts_with_header(sample, width)


def _is_title(fields: list[str]) -> bool:
    return sum(1 for field in fields if field.strip()) < 2


def _starts_with_header(rows: list[GridRow], width: int) -> bool:
    first, *rest = (fields for _, fields in rows)
    # Unquoted delimiters in a text leave the cells at a row's ends in place, so a class that
    # stands there may recur in overlong rows alone.
    for fields in rest:
        if len(fields) > width and _share_an_end(first, fields):
            return False
    table = [with_width(first, width), *(fields for fields in rest if len(fields) == width)]
    return has_header([list(column) for column in zip(*table, strict=True)])


def _share_an_end(row: list[str], other: list[str]) -> bool:
    """Return whether two different rows start with the same cell, or end with it."""
    return row != other and any(row[end].strip() and row[end] == other[end] for end in (0, -1))


def with_width(fields: list[str], width: int) -> list[str]:
    """Return exactly `width` fields, by cutting the row or by adding empty ones."""
    return (fields + [""] * width)[:width]


def _heads_texts(first: str, looks_like_header: bool, reading: Reading) -> bool:
    """Return whether the first cell of a lone column is its name."""
    # A short text that is taken for a header would shift every prediction by a row.
    return names_texts(first, reading) or (looks_like_header and not reading.may_be_lines)


def warn_of_uncertain_header(source: object, top: Top, reading: Reading) -> None:
    names = top.names or ()
    is_guess = reading.for_prediction and reading.header == "auto" and len(names) == 1
    if is_guess and not names_texts(names[0], reading):
        warn(
            f"{source}: {clip(names[0])!r} is taken as the column's name, and gets no prediction. "
            f"If it is a text, add {option('header', 'no')}."
        )


def names_texts(cell: str, reading: Reading) -> bool:
    """Return whether a cell is plainly the name of a column, and no text."""
    expected = {name.casefold() for name in reading.text_names if not name.isdecimal()}
    return cell.strip().casefold() in expected or names_a_lone_column(cell)


def is_table_header(line: str, reading: Reading) -> bool:
    """Return whether a line holds several names of columns."""
    cells = [cell.strip('"') for cell in re.split(r"[,;|\t]", line.strip())]
    if is_surely_header(cells):
        return True
    return len(cells) > 1 and any(names_texts(cell, reading) for cell in cells)


def has_row_numbers(rows: list[GridRow]) -> bool:
    cells = [fields[0] for _, fields in rows]
    are_distinct = len(set(cells)) == len(cells)
    return len(cells) > 1 and are_distinct and all(map(str.isdecimal, cells))


def batched(items: Iterable[_Item], weight: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    """Group items into lists that are small enough to hold. `weight` gives one's rough bytes."""
    batch = []
    total = 0
    for item in items:
        batch.append(item)
        total += weight(item)
        if len(batch) == _CHUNK_ROWS or total > _CHUNK_WEIGHT:
            yield batch
            batch = []
            total = 0
    if batch:
        yield batch


def grid_tables(
    rows: Iterable[GridRow],
    top: Top,
    width: int,
    repair: Callable[[list[str]], list[str] | None],
    *,
    source: str,
    how: str,
    unit: str,
) -> Iterator[Table]:
    """Yield tables of the rows below the top. `repair` gives a row the right width, if it can."""
    names = top.names or tuple(map(str, range(width)))
    may_repeat_header = bool(top.names) and width > 1  # as in files that were joined end to end
    for batch in batched(rows, lambda row: len("".join(row[1])) + 8 * width):
        cells = [fields for _, fields in batch]
        faulty_rows = defaultdict(list)
        for index, fields in enumerate(cells):
            if not fields:
                cells[index] = [""] * width
            elif len(fields) != width:
                repaired = repair(fields)
                if repaired is None:
                    faulty_rows["a wrong number of fields"].append(index)
                cells[index] = repaired or with_width(fields, width)
            elif may_repeat_header and _is_header_again(fields, names):
                faulty_rows["the header again"].append(index)
        columns = tuple(pa.chunked_array([pa.array(c, TEXT)]) for c in zip(*cells, strict=True))
        lines = np.array([line for line, _ in batch])
        faults = {reason: np.array(indices) for reason, indices in faulty_rows.items()}
        yield Table(source, names, columns, how, lines, unit, faults=faults)


def _is_header_again(fields: list[str], names: tuple[str, ...]) -> bool:
    if fields[-1] != names[-1]:  # a shortcut, since every row comes here
        return False
    return tuple(field.strip(" \ufeff") for field in fields) == names
