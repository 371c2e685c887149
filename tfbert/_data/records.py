"""Tables from records: JSON Lines, and Python's lists, dicts and DataFrames."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tfbert._data.encoding import find_encoding
from tfbert._data.table import Reading, Table
from tfbert._errors import TfbertError, clip, first_line

_CHUNK_ROWS = 20_000
_LISTS = pa.list_(pa.large_string())


def read_json_lines(path: Path, reading: Reading) -> Table:
    encoding = find_encoding(path, reading.encoding)
    lines: list[int] = []

    def records() -> Iterator[Mapping[str, Any]]:
        with path.open(encoding=encoding) as file:
            for number, line in enumerate(file, start=1):
                if line.strip():
                    lines.append(number)
                    yield _parse(line, f"{path}, line {number},")

    names, columns = _columns(records(), str(path))
    return Table(str(path), names, columns, "JSON Lines", np.array(lines))


def _parse(line: str, where: str) -> Mapping[str, Any]:
    try:
        # Numbers stay text, so that labels come back as they were spelled.
        record = json.loads(line, parse_int=str, parse_float=str)
    except (ValueError, RecursionError) as error:
        problem = getattr(error, "msg", first_line(error))
    else:
        if isinstance(record, dict):
            return record
        problem = "it is not an object"
    raise TfbertError(
        f'{where} is not a JSON Lines record ({problem}). Write one {{"text": ...}} on each line.'
    )


def from_python(data: Any) -> Table:
    """A DataFrame, a dict of columns, or a list of texts, tuples or dicts."""
    source = "the given data"
    records: Iterable[Mapping[Any, Any]]
    if hasattr(data, "columns") and hasattr(data, "itertuples"):
        if len(set(data.columns)) < len(data.columns):
            raise TfbertError("the DataFrame has two columns of one name. Rename one of them.")
        blanked = data.astype(object).where(data.notna(), None)
        records = _zipped(list(data.columns), blanked.itertuples(index=False, name=None))
    elif isinstance(data, Mapping):
        sizes = {len(c) if _is_sequence(c) else None for c in data.values()}
        if len(sizes) != 1 or None in sizes:
            raise TfbertError("a dict of columns needs lists of one length as its values.")
        records = _zipped(list(data), zip(*data.values(), strict=True))
    elif isinstance(data, Iterable):
        records = map(_as_record, data)
    else:
        raise TfbertError(f"cannot read a {type(data).__name__}; give a path, DataFrame or list.")
    return Table(source, *_columns(records, source), "from Python")


def _zipped(names: list[Any], rows: Iterable[tuple[Any, ...]]) -> Iterator[dict[Any, Any]]:
    return (dict(zip(names, row, strict=True)) for row in rows)


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _as_record(item: Any) -> Mapping[Any, Any]:
    if isinstance(item, Mapping):
        return item
    return dict(enumerate(item)) if _is_sequence(item) else {0: item}


def _columns(
    records: Iterable[Mapping[Any, Any]], source: str
) -> tuple[tuple[str, ...], tuple[pa.ChunkedArray, ...]]:
    chunks: dict[Any, list[pa.Array]] = {}
    count, records = 0, iter(records)
    while batch := list(islice(records, _CHUNK_ROWS)):
        for name in dict.fromkeys(key for record in batch for key in record):
            chunks.setdefault(name, [pa.nulls(count, pa.large_string())])
        for name, chunk in chunks.items():
            try:
                chunk.append(_array([record.get(name) for record in batch]))
            except UnicodeError as error:
                raise TfbertError(
                    f"column {name!r} of {source} holds broken Unicode, in "
                    f"{clip(ascii(getattr(error, 'object', '')))}. Mend or remove that text."
                ) from None
        count += len(batch)
    if not chunks:
        raise TfbertError(f"{source} is empty. Give data with rows in it.")
    return tuple(map(str, chunks)), tuple(_joined(chunk) for chunk in chunks.values())


def _array(values: list[Any]) -> pa.Array:
    if not any(map(_is_sequence, values)):
        return pa.array([_text(value) for value in values], pa.large_string())
    lists = (value if _is_sequence(value) else _listed(_text(value)) for value in values)
    return pa.array([None if v is None else [_text(item) for item in v] for v in lists], _LISTS)


def _listed(text: str | None) -> list[str] | None:
    return None if text is None else [text]


def _text(value: Any) -> str | None:
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return None
    return value.decode() if isinstance(value, bytes) else str(value)


def _joined(chunks: list[pa.Array]) -> pa.ChunkedArray:
    if any(chunk.type == _LISTS for chunk in chunks):
        chunks = [
            chunk if chunk.type == _LISTS else pa.array(map(_listed, chunk.to_pylist()), _LISTS)
            for chunk in chunks
        ]
    return pa.chunked_array(chunks)
