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
    GridRow,
    find_top,
    grid_tables,
    warn_of_uncertain_header,
    with_width,
)
from tfbert._data.readers.header import TEXT_NAME
from tfbert._data.readers.parts import choose_sheet, in_split
from tfbert._data.readers.table import Chunks, Reading, Table

_MOST_ROWS = 1 << 20  # Excel's own limit


def open_xlsx(file: File, reading: Reading) -> Chunks:
    reading = replace(reading, may_be_lines=False)
    # A source is read more than once, and each warning is due only the first time.
    warn_of_header = cache(warn_of_uncertain_header)
    warned_rows: set[int] = set()

    def chunks() -> Iterator[Table]:
        with _workbook(file) as book:
            sheets = {sheet.title: sheet for sheet in book.worksheets if any(_rows(sheet))}
            name = _sheet_to_read(file, sheets, reading)
            rows = _rows(sheets[name], reading.skip_lines or 0)
            sample = list(islice(rows, SAMPLE_ROWS))
            if not sample:
                return
            width = max(len(fields) for _, fields in sample)
            limits.check_columns(file, width)
            sample = [(number, with_width(fields, width)) for number, fields in sample]
            top = find_top(sample, width, reading)
            warn_of_header(str(file), top, reading)
            rest = _warning_of_wide_rows(rows, width, file, warned_rows)
            body: Iterator[GridRow] = chain(sample[top.rows :], rest)
            if reading.for_prediction:
                body = _with_blank_rows(body, top.line if top.names is None else top.line + 1)
            among = f" of {len(sheets)}" if len(sheets) > 1 else ""
            yield from grid_tables(
                body,
                top,
                width,
                # Cells have fixed columns, so one past the table is a note beside it.
                lambda fields: with_width(fields, width),
                source=str(file),
                how=f"xlsx, sheet {name!r}{among}, {top.describe('row')}",
                unit="row",
            )

    return chunks


def _sheet_to_read(file: File, sheets: dict[str, Any], reading: Reading) -> str:
    """Return the sheet that was asked for, or else the one that plainly holds the data."""
    if not sheets:
        raise TfbertError(f"{file} is empty. Give a file with rows in it.")
    names = list(sheets)
    if not reading.sheet:
        visible = [name for name in names if sheets[name].sheet_state == "visible"]
        tables = in_split(visible, reading) or [name for name in visible if _is_table(sheets[name])]
        names = tables or visible or names
    return choose_sheet(file, names, reading, "sheets")


def _with_blank_rows(rows: Iterator[GridRow], expected: int) -> Iterator[GridRow]:
    """Put back the blank rows from row `expected` on, up to the last row that holds anything."""
    for number, fields in rows:
        yield from ((blank, []) for blank in range(expected, number))
        yield number, fields
        expected = number + 1


def _warning_of_wide_rows(
    rows: Iterator[GridRow], width: int, file: File, warned: set[int]
) -> Iterator[GridRow]:
    """Yield the rows as they are, and warn of the first that reaches past the table."""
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
    """Tell a sheet of data from a page of notes."""
    rows = [fields for _, fields in islice(_rows(sheet), 20)]
    has_texts = len(rows) > 1 and bool(TEXT_NAME.fullmatch(rows[0][-1].strip().casefold()))
    wide_rows = [fields for fields in rows if len(list(filter(None, fields))) > 1]
    return has_texts or len(wide_rows) > 2


def _rows(sheet: Any, skipped: int = 0) -> Iterator[GridRow]:
    """Yield the rows that hold anything, without their empty last cells."""
    sheet.reset_dimensions()  # some programs write wrong ones
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        if number > _MOST_ROWS:
            raise ValueError("it has more rows than Excel allows")
        fields = ["" if value is None else str(value).replace("_x000D_", "\r") for value in values]
        while fields and not fields[-1].strip():
            fields.pop()
        if fields and number > skipped:
            yield number, fields
