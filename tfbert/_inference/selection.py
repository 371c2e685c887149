"""Which rows of a file are predicted, and which of its cells are copied into their records."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tfbert._base.console import say
from tfbert._base.errors import TfbertError
from tfbert._contracts.labels import Record
from tfbert._data.readers.table import TEXT, Table
from tfbert._inference.null_records import after, nulled

IdTypes = dict[str, pa.DataType]  # by their keys in the records

# A copied column of one of these names is renamed, whatever the model's own fields are.
_RESERVED = (
    *("label", "labels", "scores", "sentiment", "value", "values"),
    *("entities", "words", "words_pair", "tags", "output", "hit_limit"),
)


def id_keys(table: Table, id_columns: tuple[str, ...], fields: tuple[str, ...]) -> dict[str, int]:
    """Return the index of each column to copy, by its key in the records."""
    indices = dict.fromkeys(table.require(name, "id") for name in id_columns)
    names = [table.name_of(index) for index in indices]
    keys = {}
    for name, index in zip(names, indices, strict=True):
        key = name
        if name.isdecimal() or name in (*_RESERVED, *fields):
            key = "id" if len(names) == 1 else f"id_{name}"
        while key != name and key in names:
            key += "_"
        keys[key] = index
    return keys


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Return the type of a column whose parts have these two."""
    kinds = {first, second} - {pa.null()}
    if len(kinds) < 2:
        return kinds.pop() if kinds else pa.null()
    return pa.int64() if all(map(pa.types.is_signed_integer, kinds)) else TEXT


def type_in_records(kind: pa.DataType) -> pa.DataType:
    """A record has only JSON's types. Others, such as dates, are text until Parquet is written."""
    is_plain = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return kind if is_plain or kind == pa.null() else TEXT


def id_cells(table: Table, index: int, kind: pa.DataType) -> pa.ChunkedArray:
    return table.strings(index) if kind == TEXT else table.cast(index, type_in_records(kind))


def with_ids(
    chunks: Iterator[list[Record]], table: Table, rows: slice, keys: dict[str, int], types: IdTypes
) -> Iterator[list[Record]]:
    """Copy cells into the records of `rows`. A row that could not be read gets nulls."""
    faulty = list(chain.from_iterable(table.faults.values()))
    is_null = np.isin(np.arange(len(table))[rows], faulty)
    columns = {
        key: id_cells(table, index, types[key])[rows].to_pylist() for key, index in keys.items()
    }
    done = 0
    for records in chunks:
        yield [
            after({key: cells[row] for key, cells in columns.items()}, record)
            for row, record in enumerate(nulled(records, is_null[done : done + len(records)]), done)
        ]
        done += len(records)


def require_shard(shard: Any) -> tuple[int, int]:
    """Return (K, N), from that or from "K/N"."""
    parts = shard.split("/") if isinstance(shard, str) else shard
    with suppress(TypeError, ValueError):
        index, count = (int(str(part)) for part in parts)
        if 0 <= index < count:
            return index, count
    raise TfbertError(f"shard is {shard!r}; give K/N, where K counts from 0 to N - 1, as in 0/8.")


def shard_rows(total: int, index: int, count: int) -> range:
    if count > total:
        raise TfbertError(f"there are {count:,} shards for {total:,} rows. Use fewer shards.")
    block = range(total * index // count, total * (index + 1) // count)
    if count > 1:
        say("Shard", f"{index}/{count}: rows {block.start + 1:,} to {block.stop:,}")
    return block


def rows_within(block: range, tables: Iterator[Table]) -> Iterator[tuple[Table, slice]]:
    """Yield each of a file's consecutive tables that has rows in `block`, with those rows."""
    passed = 0
    for table in tables:
        if passed + len(table) > block.start:
            yield table, slice(max(0, block.start - passed), block.stop - passed)
        passed += len(table)
        if passed >= block.stop:
            return
