"""A TFRecord file, with a column for each feature."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from tfbert._base.errors import TfbertError, clip
from tfbert._data.readers.arrow import batch_tables
from tfbert._data.readers.file import File, damaged
from tfbert._data.readers.grid import batched
from tfbert._data.readers.table import TEXT, Chunks, Table
from tfbert._data.tfrecord import example_type, read_records

_TYPES = {"bytes_list": pa.large_binary(), "float_list": pa.float32(), "int64_list": pa.int64()}


def open_tfrecord(file: File) -> Chunks:
    def chunks() -> Iterator[Table]:
        with damaged(file, "TFRecord"), file.open() as stream:
            groups = batched(read_records(stream, file.size), len)
            yield from batch_tables(file, (_as_batch(file, own) for own in groups), "TFRecord")

    return chunks


def _as_batch(file: File, records: list[bytes]) -> pa.RecordBatch:
    cells: dict[str, list[Any]] = defaultdict(lambda: [None] * len(records))
    kinds: dict[str, str] = {}
    for row, example in enumerate(map(example_type().FromString, records)):
        if example.feature_lists:
            raise TfbertError(
                f"{file} holds SequenceExamples. Write each row as a tf.train.Example."
            )
        for entry in example.features.feature:
            kind = entry.value.WhichOneof("kind")
            values = getattr(entry.value, kind).value[:] if kind else []
            if values and kinds.setdefault(entry.key, kind) != kind:
                raise TfbertError(
                    f"the feature {clip(entry.key)!r} of {file} has several types. Give it one."
                )
            cells[entry.key][row] = values
    # A writer lists features in any order, so they are sorted.
    names = sorted(cells)
    return pa.record_batch({name: _column(cells[name], kinds.get(name)) for name in names})


def _column(cells: list[Any], kind: str | None) -> pa.Array:
    """Every feature is a list. If none has two values, the column holds single ones."""
    if kind is None:
        return pa.nulls(len(cells))
    has_lists = any(cell and len(cell) > 1 for cell in cells)
    if has_lists:
        column = pa.array(cells, pa.list_(_TYPES[kind]))
    else:
        column = pa.array([cell[0] if cell else None for cell in cells], _TYPES[kind])
    if kind == "bytes_list":
        with suppress(pa.ArrowInvalid):  # such as an image, which is refused only if it is used
            return column.cast(pa.list_(TEXT) if has_lists else TEXT)
    return column
