"""Tables from records: JSON's, and Python's lists, dicts and DataFrames."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfbert._base.errors import TfbertError, clip
from tfbert._data.readers import limits
from tfbert._data.readers.arrow import from_arrow
from tfbert._data.readers.framework_data import as_plain, class_names_of
from tfbert._data.readers.grid import batched
from tfbert._data.readers.spans_by_type import spans_by_type
from tfbert._data.readers.table import LISTS, TEXT, Table, join

FROM_PYTHON = "from Python"
_MOST_SPARSE_FIELDS = 100

SourceRecord = tuple[int, int, Any]  # its place, its rough size, and a dict, a tuple or a text


class JsonInteger(str):
    """A whole number, as the file spells it."""

    __slots__ = ()


def from_python(data: Any) -> Table:
    """Return a table of a DataFrame, a dict of columns, or a list of texts, tuples or dicts."""
    source = "the given data"
    class_names = class_names_of(data)
    data = as_plain(data)
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "iloc"):  # pandas' may mix types
        return from_arrow(data, source, FROM_PYTHON)
    items: Iterable[Any]
    if hasattr(data, "columns") and hasattr(data, "itertuples"):
        if len(set(data.columns)) < len(data.columns):
            raise TfbertError("the DataFrame has two columns of one name. Rename one of them.")
        blanked = data.astype(object).where(data.notna(), None)
        items = _zipped(list(data.columns), blanked.itertuples(index=False, name=None))
    elif isinstance(data, Mapping):
        sizes = {len(cells) if _is_sequence(cells) else None for cells in data.values()}
        if len(sizes) != 1 or None in sizes:
            raise TfbertError("a dict of columns needs lists of one length as its values.")
        items = _zipped(list(data), zip(*data.values(), strict=True))
    elif isinstance(data, Iterable):
        items = data
    else:
        raise TfbertError(f"cannot read a {type(data).__name__}; give a path, DataFrame or list.")
    records = ((number, 0, item) for number, item in enumerate(items, start=1))
    tables = list(record_tables(records, source, FROM_PYTHON, "row"))
    if not any(table.names for table in tables):
        raise TfbertError(f"{source} is empty. Give data with rows in it.")
    return join(tables).with_class_names(class_names)


def record_tables(
    records: Iterable[SourceRecord], source: str, how: str, unit: str
) -> Iterator[Table]:
    """Yield tables of the records. A nested field becomes a further column, such as `user.name`."""
    for batch in batched(records, lambda record: record[1]):
        mappings = [_as_mapping(item) for _, _, item in batch]
        columns = _by_name(_columns(mappings, source, prefix="", depth=1), source)
        places = np.array([place for place, _, _ in batch])
        keys = set().union(*mappings)
        integers = frozenset(str(key) for key in keys if _holds_integers(mappings, key))
        cells = tuple(columns.values())
        yield Table(source, tuple(columns), cells, how, places, unit, integers=integers)


def _by_name(
    columns: Iterable[tuple[str, pa.ChunkedArray]], source: str
) -> dict[str, pa.ChunkedArray]:
    """Merge columns of one name, as of a key `user.name` and of `name` inside `user`."""
    merged: dict[str, pa.ChunkedArray] = {}
    for name, cells in columns:
        merged[name] = _merged(merged[name], cells, name, source) if name in merged else cells
    return merged


def _merged(
    first: pa.ChunkedArray, second: pa.ChunkedArray, name: str, source: str
) -> pa.ChunkedArray:
    values = []
    for one, other in zip(first.to_pylist(), second.to_pylist(), strict=True):
        if None not in (one, other) and one != other:
            raise TfbertError(
                f"two fields of {source} become the column {clip(repr(name))}, and a record has "
                "different values in them. Rename one of them."
            )
        values.append(other if one is None else one)
    return pa.chunked_array([_array(values)])


def _holds_integers(records: Sequence[Mapping[Any, Any]], key: Any) -> bool:
    cells = (record.get(key) for record in records)
    return all(cell is None or _is_integer(cell) for cell in cells)


def _is_integer(cell: Any) -> bool:
    return type(cell) in (int, JsonInteger) or isinstance(cell, np.integer)


def _columns(
    records: Sequence[Mapping[Any, Any]], source: str, prefix: str, depth: int
) -> Iterator[tuple[str, pa.ChunkedArray]]:
    if depth > limits.NESTING:
        raise limits.too_deep(source)
    keys = dict.fromkeys(key for record in records for key in record)
    limits.check_columns(source, len(keys))
    nested = []
    for key in keys:
        name = f"{prefix}{key}"
        values = [record.get(key) for record in records]
        kinds = set(map(type, values))
        if any(issubclass(kind, Mapping) for kind in kinds - {dict}):
            values = [dict(value) if isinstance(value, Mapping) else value for value in values]
            kinds = set(map(type, values))
        spans = spans_by_type(values) if dict in kinds else None
        if spans:
            values = [*spans]
            kinds = {list}
        if dict in kinds:
            nested.append((name, [value if type(value) is dict else {} for value in values]))
            values = [None if type(value) is dict else value for value in values]
        try:
            name.encode()  # fails on a lone surrogate
            is_text = kinds <= {str, JsonInteger, type(None)}
            array = pa.array(values, TEXT) if is_text else _array(values)
        except RecursionError:
            raise limits.too_deep(source) from None
        except UnicodeError as error:
            raise TfbertError(
                f"column {name!a} of {source} holds broken Unicode, in "
                f"{clip(ascii(getattr(error, 'object', '')))}. Repair or remove that text."
            ) from None
        yield name, pa.chunked_array([array])
    count = len(keys)
    for name, objects in nested:
        if _keys_are_data(objects):
            continue
        for column in _columns(objects, source, f"{name}.", depth + 1):
            count += 1
            limits.check_columns(source, count)
            yield column


def _keys_are_data(objects: list[dict[Any, Any]]) -> bool:
    """Return whether objects have many keys and share few, as when users' names are the keys."""
    key_count = len({key for item in objects for key in item})
    filled_cells = sum(map(len, objects))
    return key_count > _MOST_SPARSE_FIELDS and filled_cells < key_count * len(objects) / 2


def _zipped(names: list[Any], rows: Iterable[tuple[Any, ...]]) -> Iterator[dict[Any, Any]]:
    return (dict(zip(names, row, strict=True)) for row in rows)


def _is_sequence(value: Any) -> bool:
    if not hasattr(value, "__len__") or isinstance(value, str | bytes | Mapping):
        return False
    return getattr(value, "ndim", 1) != 0  # an array of one number has __len__, but no length


def _as_mapping(item: Any) -> Mapping[Any, Any]:
    if type(item) is dict or isinstance(item, Mapping):  # the first test is much faster
        return item
    return dict(enumerate(item)) if _is_sequence(item) else {0: item}


def _array(values: list[Any]) -> pa.Array:
    if not any(map(_is_sequence, values)):
        return pa.array([_text(value) for value in values], TEXT)
    return pa.array([_text_list(value) for value in values], LISTS)


def _text_list(value: Any) -> list[str | None] | None:
    """Return a cell of a column of lists, where a lone value is a list of one."""
    if _is_sequence(value):
        return [_text(item) for item in value]
    text = _text(value)
    return None if text is None else [text]


def _text(value: Any) -> str | None:
    if hasattr(value, "__len__") and getattr(value, "ndim", 1) == 0:
        value = np.asarray(value)[()]
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return None
    return value.decode() if isinstance(value, bytes) else str(value)
