"""Columns of plain numbers beside the texts and labels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.errors import TfbertError, clip
from tfbert._data.readers.table import Table, is_list

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def holds_numbers(table: Table, index: int) -> bool:
    return not is_list(table.columns[index]) and bool(_are_numbers(_cells(table, index)).all())


def column_numbers(table: Table, index: int, rows: np.ndarray) -> np.ndarray:
    """Return the float32 value of each of `rows`."""
    cells = _cells(table, index).take(rows)
    is_number = _are_numbers(cells)
    if is_number.all():
        numbers = cells.cast(pa.float32()).to_numpy()
        is_number = np.isfinite(numbers)
    if not is_number.all():
        first = int(is_number.argmin())
        raise TfbertError(
            f"{table.at(rows[first])}: column {table.name_of(index)!r} holds "
            f"{clip(cells[first].as_py())!r}, which is not a number. Correct it."
        )
    return numbers


def _cells(table: Table, index: int) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(table.strings(index))


def _are_numbers(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.match_substring_regex(cells, _NUMBER).to_numpy()
