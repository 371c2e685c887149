"""Rows of text cells, from a delimited file or a sheet: what stands above them, and their table."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from tfbert._base.console import warn
from tfbert._base.errors import clip
from tfbert._data.readers.header import has_header, is_surely_header, names_a_lone_column
from tfbert._data.readers.table import TEXT, Reading, Table

SAMPLE_ROWS = 2000
MOST_TITLE_ROWS = 10
_CHUNK_ROWS = 20_000
_CHUNK_WEIGHT = 1 << 23

Row = tuple[int, list[str]]  # its first line, and its fields
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Top:
    titles: int  # rows above the header
    names: tuple[str, ...] | None
    line: int  # of the first row that is no title

    @property
    def rows(self) -> int:
        return self.titles + (self.names is not None)

    def words(self, unit: str) -> str:
        title = f", the title above {unit} {self.line} left out" * bool(self.titles)
        return f"{'no' if self.names is None else 'with'} header{title}"


def sure_header(sample: list[Row], reading: Reading) -> int | None:
    """The first of the top rows that plainly names columns."""

    def recurs(names: list[str]) -> bool:
        """A cell that stands in its column again is a class, whatever it is called."""
        others = (row for _, row in sample if len(row) == len(names) and row != names)
        return any(a == b and a.strip() for row in others for a, b in zip(row, names, strict=True))

    top = sample[: MOST_TITLE_ROWS + 1 if reading.skip_lines is None else 1]
    found = (i for i, (_, row) in enumerate(top) if is_surely_header(row) and not recurs(row))
    return None if reading.header == "no" else next(found, None)


def find_top(sample: list[Row], width: int, reading: Reading) -> Top:
    """`sample` holds the first rows that are not empty."""

    def heads(at: int) -> bool:
        first = (sample[at][1] + [""] * width)[:width]
        body = [first, *(fields for _, fields in sample[at + 1 :] if len(fields) == width)]
        return has_header([list(column) for column in zip(*body, strict=True)])

    def is_title(fields: list[str]) -> bool:
        return sum(bool(field.strip()) for field in fields) < 2

    titles = sure_header(sample, reading)
    is_sure = titles is not None and (not titles or is_title(sample[0][1]) or not heads(0))
    if titles is None or not is_sure:
        titles = 0
        if reading.skip_lines is None and width > 1:
            top = enumerate(sample[: MOST_TITLE_ROWS + 1])
            first = next((i for i, (_, fields) in top if not is_title(fields)), 0)
            titles = first if first and heads(first) else 0
    line, fields = sample[titles]
    is_header = is_sure or heads(titles)
    if width == 1:
        is_header = _heads_texts(fields[0], is_header, reading)
    if reading.header == "no" or not (reading.header == "yes" or is_header):
        return Top(titles, None, line)
    names = [name.strip() for name in fields]
    below = sample[titles + 1 :]
    if len(names) < width and has_row_numbers(below) and any(row[-1].strip() for _, row in below):
        names.insert(0, "")  # as R writes them
    return Top(titles, tuple((names + [""] * width)[:width]), line)


def _heads_texts(first: str, looks_like_header: bool, reading: Reading) -> bool:
    """A short text that is taken for a header would shift every prediction by a row."""
    return names_texts(first, reading) or (looks_like_header and not reading.may_be_lines)


def warn_of_doubtful_header(source: object, top: Top, reading: Reading) -> None:
    names = top.names or ()
    is_guess = reading.for_prediction and reading.header == "auto" and len(names) == 1
    if is_guess and not names_texts(names[0], reading):
        warn(
            f"{source}: {clip(names[0])!r} is taken as the column's name, and gets no prediction. "
            "If it is a text, add --header no."
        )


def names_texts(cell: str, reading: Reading) -> bool:
    """Whether a cell is plainly the name of a column, and no text."""
    expected = {name.casefold() for name in reading.text_names if not name.isdecimal()}
    return cell.strip().casefold() in expected or names_a_lone_column(cell)


def is_table_header(line: str, reading: Reading) -> bool:
    """Whether a line holds several names of columns."""
    cells = [cell.strip('"') for cell in re.split(r"[,;|\t]", line.strip())]
    return is_surely_header(cells) or (
        len(cells) > 1 and any(names_texts(cell, reading) for cell in cells)
    )


def has_row_numbers(rows: list[Row]) -> bool:
    firsts = [fields[0] for _, fields in rows]
    return len(set(firsts)) == len(firsts) > 1 and all(map(str.isdecimal, firsts))


def batched(items: Iterable[_Item], weight: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    """Lists that are small enough to hold as Python objects."""
    batch, total = [], 0
    for item in items:
        batch.append(item)
        total += weight(item)
        if len(batch) == _CHUNK_ROWS or total > _CHUNK_WEIGHT:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def grid_tables(
    rows: Iterable[Row],
    top: Top,
    width: int,
    mend: Callable[[list[str]], list[str] | None],
    *,
    source: str,
    how: str,
    unit: str,
) -> Iterator[Table]:
    """`rows` lie below the top. `mend` gives a row the right width, if it can."""
    names = top.names or tuple(map(str, range(width)))
    for batch in batched(rows, lambda row: len("".join(row[1])) + 8 * width):
        cells = [fields for _, fields in batch]
        faults: dict[str, list[int]] = {}
        for at, fields in enumerate(cells):
            if not fields:
                cells[at] = [""] * width
            elif len(fields) != width:
                if (mended := mend(fields)) is None:
                    faults.setdefault("a wrong number of fields", []).append(at)
                cells[at] = mended or (fields + [""] * width)[:width]
            # Files that were joined end to end keep their headers.
            elif (
                fields[-1] == names[-1]
                and width > 1
                and top.names
                and tuple(field.strip(" \ufeff") for field in fields) == names
            ):
                faults.setdefault("the header again", []).append(at)
        columns = tuple(pa.chunked_array([pa.array(c, TEXT)]) for c in zip(*cells, strict=True))
        lines, found = np.array([line for line, _ in batch]), faults.items()
        yield Table(
            source, names, columns, how, lines, unit, faults={k: np.array(v) for k, v in found}
        )
