"""Parquet and Arrow files."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.errors import TfbertError
from tfbert._data.readers import limits
from tfbert._data.readers.file import File, damaged
from tfbert._data.readers.table import TEXT, Chunks, Table, join

# The bytes that each format starts with.
PARQUET = b"PAR1"
ARROW_FILE = b"ARROW1"
ARROW_STREAM = b"\xff\xff\xff\xff"
_MOST_ROWS = 1 << 16
_CHUNK_BYTES = 1 << 24
_OWN_COPY = b"tfbert"  # in the metadata of a run's copy of data that was given in memory


def row_group_sizes(file: File) -> list[int]:
    """Return the number of rows in each."""
    import pyarrow.parquet as pq

    with damaged(file, "Parquet"), file.open() as stream:
        metadata = pq.read_metadata(stream)
    return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


def open_parquet(file: File, row_groups: list[int] | None = None) -> Chunks:
    """`row_groups` are consecutive."""

    def chunks() -> Iterator[Table]:
        import pyarrow.parquet as pq

        with damaged(file, "Parquet"), file.open() as stream:
            # Without these, it reads all of a row group, or of the file, ahead.
            parquet = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
            metadata = parquet.metadata
            limits.check_columns(file, metadata.num_columns)
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            size = sum(group.total_byte_size for group in groups)
            limits.check_expansion(file, file.size, size)
            rows = int(np.clip(_CHUNK_BYTES * metadata.num_rows // max(size, 1), 1, _MOST_ROWS))
            keeps_numbers = _OWN_COPY not in (parquet.schema_arrow.metadata or {})
            # Names that are numbers could be mistaken for the numbers that training keeps.
            names = {
                column: classes
                for column, classes in _class_names(parquet.schema_arrow).items()
                if not (keeps_numbers and all(map(str.isdecimal, classes)))
            }
            batches = parquet.iter_batches(rows, row_groups, use_threads=False)
            before = range(row_groups[0] if row_groups else 0)
            passed = sum(metadata.row_group(group).num_rows for group in before)
            for table in batch_tables(file, batches, "Parquet", passed):
                yield replace(table.with_class_names(names), keeps_numbers=keeps_numbers)

    return chunks


def open_arrow(file: File) -> Chunks:
    def chunks() -> Iterator[Table]:
        with damaged(file, "Arrow"), file.open() as stream:
            schema, batches = _open_ipc(stream, is_indexed=file.head().startswith(ARROW_FILE))
            limits.check_columns(file, len(schema))
            names = _class_names(schema)
            for table in batch_tables(file, batches, "Arrow"):
                yield table.with_class_names(names)

    return chunks


def _open_ipc(stream: IO[bytes], is_indexed: bool) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    if not is_indexed:
        reader = pa.ipc.open_stream(stream)
        return reader.schema, iter(reader)
    indexed = pa.ipc.open_file(stream)
    return indexed.schema, map(indexed.get_batch, range(indexed.num_record_batches))


def batch_tables(
    file: File, batches: Iterator[pa.RecordBatch], how: str, rows_read: int = 0
) -> Iterator[Table]:
    bytes_read = 0
    for batch in batches:
        # A row counts too, since a column of nulls takes no room.
        bytes_read += batch.get_total_buffer_size() + 8 * batch.num_rows
        limits.check_expansion(file, file.size, bytes_read)
        batch.validate(full=True)
        yield _as_table(str(file), batch, how, rows_read)
        rows_read += batch.num_rows


def from_arrow(data: Any, source: str, how: str) -> Table:
    """Read anything that has Arrow's stream interface: a table, or a single column."""
    try:
        whole = pa.RecordBatchReader.from_stream(data).read_all()
    except pa.ArrowInvalid:
        whole = pa.table({"0": pa.chunked_array(data)})
    if not whole.num_rows:
        raise TfbertError(f"{source} is empty. Give data with rows in it.")
    batches = whole.to_batches()
    starts = np.cumsum([0, *map(len, batches)])
    tables = (
        _as_table(source, batch, how, start) for batch, start in zip(batches, starts, strict=False)
    )
    return join(tables).with_class_names(_class_names(whole.schema))


def _as_table(source: str, batch: pa.RecordBatch, how: str, rows_before: int) -> Table:
    named_columns = list(zip(batch.schema.names, batch.columns, strict=True))
    flat = list(_flatten(source, named_columns, depth=1))
    names = tuple(name for name, _ in flat)
    columns = tuple(pa.chunked_array([column]) for _, column in flat)
    return Table(source, names, columns, how, np.arange(batch.num_rows) + rows_before + 1)


def _flatten(
    source: str, columns: list[tuple[str, pa.Array]], depth: int
) -> Iterator[tuple[str, pa.Array]]:
    """Yield each column in a plain type, then each field of a struct, named as in `user.name`."""
    if depth > limits.NESTING:
        raise limits.too_deep(source)
    nested = []
    for name, column in columns:
        kind = column.type
        if pa.types.is_dictionary(kind):
            values = column.dictionary
            is_view = pa.types.is_string_view(values.type)
            column = (values.cast(TEXT) if is_view else values).take(column.indices)
        elif pa.types.is_string_view(kind):
            column = column.cast(TEXT)
        elif pa.types.is_string_view(getattr(kind, "value_type", kind)):  # as Polars has lists
            column = column.cast(pa.large_list(TEXT))
        elif pa.types.is_floating(kind):
            if pa.types.is_float16(kind):
                column = column.cast(pa.float32())
            column = pc.if_else(pc.is_nan(column), None, column)
        elif pa.types.is_struct(kind):
            for field, cells in zip(kind, column.flatten(), strict=True):
                nested.append((f"{name}.{field.name}", cells))
        yield name, column
    if nested:
        yield from _flatten(source, nested, depth + 1)


def _class_names(schema: pa.Schema) -> dict[str, tuple[str, ...]]:
    """Return the class names of each column, from the metadata of the datasets library."""
    names_by_column = {}
    with suppress(KeyError, TypeError, ValueError, AttributeError):  # then there are none
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for column, feature in features.items():
            # A column of lists describes its items in one of two ways.
            item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if item.get("_type") == "ClassLabel":
                names_by_column[column] = tuple(map(str, item["names"]))
    return names_by_column


def write_parquet(table: Table, path: Path) -> None:
    """Write a file that is read back as the same table, with its names of classes."""
    import pyarrow.parquet as pq

    features = {
        column: {"_type": "ClassLabel", "names": names}
        for column, names in table.class_names.items()
    }
    metadata = {_OWN_COPY: "", b"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(list(table.columns), list(table.names), metadata=metadata), path)
