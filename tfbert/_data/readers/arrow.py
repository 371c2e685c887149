"""Parquet and Arrow files."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._data.readers import limits
from tfbert._data.readers.file import File, damaged
from tfbert._data.readers.table import TEXT, Chunks, Table

PARQUET, ARROW_FILE, ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_MOST_ROWS = 1 << 16
_CHUNK_BYTES = 1 << 24


def open_parquet(file: File) -> Chunks:
    def chunks() -> Iterator[Table]:
        import pyarrow.parquet as pq

        with damaged(file, "Parquet"), file.open() as stream:
            # Without these, it reads all of a row group, or of the file, ahead.
            parquet = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
            facts = parquet.metadata
            limits.check_columns(file, facts.num_columns)
            size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
            limits.check_expansion(file, file.size, size)
            rows = int(np.clip(_CHUNK_BYTES * facts.num_rows // max(size, 1), 1, _MOST_ROWS))
            # Names that are numbers could be mistaken for the numbers that training keeps.
            names = _class_names(parquet.schema_arrow)
            names = {
                column: own for column, own in names.items() if not all(map(str.isdecimal, own))
            }
            for table in _tables(file, parquet.iter_batches(rows, use_threads=False), "Parquet"):
                yield replace(_with_class_names(table, names), keeps_numbers=True)

    return chunks


def open_arrow(file: File) -> Chunks:
    def chunks() -> Iterator[Table]:
        with damaged(file, "Arrow"), file.open() as stream:
            schema, batches = _ipc(stream, file.head(6) == ARROW_FILE)
            limits.check_columns(file, len(schema))
            names = _class_names(schema)
            for table in _tables(file, batches, "Arrow"):
                yield _with_class_names(table, names)

    return chunks


def _ipc(stream: IO[bytes], is_indexed: bool) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    if not is_indexed:
        reader = pa.ipc.open_stream(stream)
        return reader.schema, iter(reader)
    indexed = pa.ipc.open_file(stream)
    return indexed.schema, map(indexed.get_batch, range(indexed.num_record_batches))


def _tables(file: File, batches: Iterator[pa.RecordBatch], how: str) -> Iterator[Table]:
    rows = size = 0
    for batch in batches:
        # A row counts too, since a column of nulls takes no room.
        size += batch.get_total_buffer_size() + 8 * batch.num_rows
        limits.check_expansion(file, file.size, size)
        batch.validate(full=True)
        found = list(_flat(file, list(zip(batch.schema.names, batch.columns, strict=True)), 1))
        names, columns = tuple(n for n, _ in found), tuple(pa.chunked_array([c]) for _, c in found)
        yield Table(str(file), names, columns, how, np.arange(batch.num_rows) + rows + 1)
        rows += batch.num_rows


def _flat(
    file: File, columns: list[tuple[str, pa.Array]], depth: int
) -> Iterator[tuple[str, pa.Array]]:
    """A field of a struct becomes a further column, such as `user.name`."""
    if depth > limits.NESTING:
        raise limits.too_deep(file)
    nested = []
    for name, column in columns:
        kind = column.type
        if pa.types.is_dictionary(kind):
            column = column.dictionary_decode()
        elif pa.types.is_string_view(kind):
            column = column.cast(TEXT)
        elif pa.types.is_floating(kind):
            column = column.cast(pa.float32()) if pa.types.is_float16(kind) else column
            column = pc.if_else(pc.is_nan(column), None, column)
        elif pa.types.is_struct(kind):
            nested += [(f"{name}.{f.name}", c) for f, c in zip(kind, column.flatten(), strict=True)]
        yield name, column
    if nested:
        yield from _flat(file, nested, depth + 1)


def _class_names(schema: pa.Schema) -> dict[str, tuple[str, ...]]:
    """As the datasets library notes them."""
    found = {}
    with suppress(KeyError, TypeError, ValueError, AttributeError):  # then there are none
        for name, feature in json.loads(schema.metadata[b"huggingface"])["info"][
            "features"
        ].items():
            inner: Any = (
                feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            )
            if inner.get("_type") == "ClassLabel":
                found[name] = tuple(map(str, inner["names"]))
    return found


def _with_class_names(table: Table, names: dict[str, tuple[str, ...]]) -> Table:
    """In a column of classes, -1 means that the row has no label."""
    columns = (
        pc.if_else(pc.less(column, 0), None, column)
        if name in names and pa.types.is_signed_integer(column.type)
        else column
        for name, column in zip(table.names, table.columns, strict=True)
    )
    return replace(table, columns=tuple(columns), class_names=names)
