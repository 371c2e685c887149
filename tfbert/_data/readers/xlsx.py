"""A sheet of an Excel workbook, with the values that its formulas last had."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from typing import Any

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._data.readers import limits
from tfbert._data.readers.file import File, damaged
from tfbert._data.readers.grid import (
    SAMPLE_ROWS,
    Row,
    find_top,
    grid_tables,
    warn_of_doubtful_header,
)
from tfbert._data.readers.header import TEXT_NAME
from tfbert._data.readers.parts import choose_sheet, in_split
from tfbert._data.readers.table import Chunks, Reading, Table

_MOST_ROWS = 1 << 20  # Excel's own limit


def open_xlsx(file: File, reading: Reading) -> Chunks:
    warned: set[int] = set()  # a source is read more than once
    reading = replace(reading, may_be_lines=False)
    warn_of_header = cache(warn_of_doubtful_header)

    def chunks() -> Iterator[Table]:
        with _workbook(file) as book:
            used = {s.title: s for s in book.worksheets if next(_rows(s, 0), None)}
            if not used:
                raise TfbertError(f"{file} is empty. Give a file with rows in it.")
            shown = [name for name, sheet in used.items() if sheet.sheet_state == "visible"]
            tables = in_split(shown, reading) or [name for name in shown if _is_table(used[name])]
            names = list(used) if reading.sheet else tables or shown or list(used)
            name = choose_sheet(file, names, reading, "sheets")
            rows = _rows(used[name], reading.skip_lines or 0)
            if not (sample := list(islice(rows, SAMPLE_ROWS))):
                return
            limits.check_columns(file, width := max(len(fields) for _, fields in sample))
            padded = [(row, fields + [""] * (width - len(fields))) for row, fields in sample]
            among = f" of {len(used)}" * (len(used) > 1)
            top = find_top(padded, width, reading)
            warn_of_header(str(file), top, reading)
            body: Iterator[Row] = chain(padded[top.rows :], _watched(rows, width, file, warned))
            if reading.for_prediction:
                body = _with_blank_rows(body, top.line if top.names is None else top.line + 1)
            yield from grid_tables(
                body,
                top,
                width,
                # Cells have fixed columns, so one past the table is a note beside it.
                lambda fields: (fields + [""] * width)[:width],
                source=str(file),
                how=f"xlsx, sheet {name!r}{among}, {top.words('row')}",
                unit="row",
            )

    return chunks


def _with_blank_rows(rows: Iterator[Row], expected: int) -> Iterator[Row]:
    """Put back the blank rows from row `expected` on, up to the last row that holds anything."""
    for number, fields in rows:
        yield from ((blank, []) for blank in range(expected, number))
        yield number, fields
        expected = number + 1


def _watched(rows: Iterator[Row], width: int, file: File, warned: set[int]) -> Iterator[Row]:
    for number, fields in rows:
        if len(fields) > width and not warned:
            warned.add(number)
            warn(
                f"{file} has cells to the right of its table, first in row {number:,}. They are "
                "not read; give their column a heading if they should be."
            )
        yield number, fields


@contextmanager
def _workbook(file: File) -> Iterator[Any]:
    import openpyxl

    # It warns of styles and extensions, which do not change a value.
    warnings.filterwarnings("ignore", module="openpyxl")
    with damaged(file, "xlsx"), file.open() as stream:
        yield openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)


def _is_table(sheet: Any) -> bool:
    """And not a page of notes."""
    rows = [fields for _, fields in islice(_rows(sheet, 0), 20)]
    has_texts = len(rows) > 1 and bool(TEXT_NAME.fullmatch(rows[0][-1].strip().casefold()))
    return has_texts or sum(sum(map(bool, fields)) > 1 for fields in rows) > 2


def _rows(sheet: Any, skipped: int) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs write wrong ones
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        if number > _MOST_ROWS:
            raise ValueError("it has more rows than Excel allows")
        fields = ["" if value is None else str(value).replace("_x000D_", "\r") for value in values]
        while fields and not fields[-1].strip():
            fields.pop()
        if fields and number > skipped:
            yield number, fields
