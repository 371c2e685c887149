"""Lists and records that stand in a table's cells, as values or printed as text."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

import pyarrow as pa

from tfbert._data.readers.table import LISTS, Table, is_list

_STRING = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_ITEM = re.compile(rf"{_STRING}|-?\d++")
# NumPy prints a list without commas, and Python would read 'a' 'b' as one string.
_FLAT_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[\s,]*+)*+\]")


def parsed(cell: Any) -> Any:
    """Return the list or dict that a cell holds, with printed items parsed too, or the cell."""
    if isinstance(cell, list):
        return [_literal(item) for item in cell]
    return _literal(cell)


def parsed_column(table: Table, index: int) -> list[Any]:
    return [parsed(cell) for cell in table.columns[index].to_pylist()]


def holds_records(table: Table, index: int) -> bool:
    """Return whether a column's lists hold further lists or records, and so no labels or words."""
    if not is_list(table.columns[index]):
        return False
    first = next(filter(None, table.sample(index, 20)), [None])
    return isinstance(_literal(first[0]), dict | list | tuple)


def holds_printed_lists(table: Table, index: int) -> bool:
    """Return whether a column of text holds lists such as `['a', 'b']`, as pandas writes them."""
    if is_list(table.columns[index]):
        return False
    cells = [str(cell).strip() for cell in table.sample(index) if cell]
    lists = list(filter(_FLAT_LIST.fullmatch, cells))
    return len(lists) > len(cells) / 2


def printed_list(cell: str) -> list[str] | None:
    """Return the items of a printed list of strings or whole numbers, or None if it is not one."""
    if not _FLAT_LIST.fullmatch(cell.strip()):
        return None
    items = [_value(item) for item in _ITEM.findall(cell)]
    return None if None in items else [str(item) for item in items]


def label_lists(cells: list[list[str] | None]) -> pa.ChunkedArray:
    """Return a column of lists of labels. Where no row has several, one with none is unlabelled."""
    if all(len(cell or ()) <= 1 for cell in cells):
        cells = [cell or None for cell in cells]
    return pa.chunked_array([cells], LISTS)


def _literal(cell: Any) -> Any:
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{", "(")):
        return cell
    value = _value(cell.strip())
    return cell if value is None else value


def _value(text: str) -> Any:
    """Parse JSON or a Python literal. Neither runs code."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.literal_eval(text)
    return None
