"""Entities that are given by their places in a text, as annotation tools write them."""

import re
from typing import Any, NamedTuple

import pyarrow as pa

from tfbert._base.errors import TfbertError, clip
from tfbert._base.options import option
from tfbert._data.columns.layouts.cells import parsed, parsed_column
from tfbert._data.readers.table import TEXT, Table, is_list

SPANS = pa.list_(
    pa.struct([("start", pa.int64()), ("end", pa.int64()), ("label", TEXT), ("text", TEXT)])
)
_STARTS = ("start", "start_offset", "start_char", "startOffset", "begin")
_ENDS = ("end", "end_offset", "end_char", "endOffset")
_PAIRS = ("span", "offset", "offsets", "position", "char_span")
_LABELS = ("label", "labels", "type", "entity", "entity_type", "entity_group", "tag")


class Span(NamedTuple):
    """`text[start:end]` is an entity of the type `label`."""

    start: int
    end: int
    label: str
    text: str | None  # those characters, where the tool has written them too


def holds_spans(table: Table, index: int) -> bool:
    return table.columns[index].type == SPANS


def span_column(cells: list[list[Span]]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(cells, SPANS)])


def read_span_columns(table: Table) -> Table:
    """Give every column of character spans the type SPANS."""
    for index, name in enumerate(table.names):
        # spaCy's tokens have places too, and their parts of speech look like labels.
        if name == "tokens" or holds_spans(table, index) or not _starts_with_spans(table, index):
            continue
        cells = parsed_column(table, index)
        spans = [_spans_of(table, row, name, cell) for row, cell in enumerate(cells)]
        table = table.with_cells(index, span_column(spans))
    return table


def as_span(item: Any) -> Span | None:
    """Return the span in `[start, end, label]` or in a record with such fields, or else None."""
    text = None
    if isinstance(item, dict):
        fields = [_first_of(item, names) for names in (_STARTS, _ENDS, _LABELS)]
        pair = _first_of(item, _PAIRS)
        if fields[0] is None and isinstance(pair, list | tuple) and len(pair) == 2:
            fields[:2] = pair
        text = item.get("text", item.get("name") if pair else None)
    elif isinstance(item, list | tuple) and len(item) == 3:
        fields = list(item)
    else:
        return None
    start, end, label = fields
    if isinstance(label, list) and len(label) == 1:
        label = label[0]
    start = _offset(start)
    end = _offset(end)
    if start is None or end is None or not isinstance(label, str) or not label.strip():
        return None
    return Span(start, end, label, text if isinstance(text, str) else None)


def _starts_with_spans(table: Table, index: int) -> bool:
    """Judge by the first cell that is not empty, since most rows may have no entity."""
    column = table.columns[index]
    if not (is_list(column) or column.type in (TEXT, pa.string())):
        return False
    for chunk in column.chunks:
        for cell in map(parsed, (scalar.as_py() for scalar in chunk.drop_null())):
            if cell:
                return isinstance(cell, list) and as_span(cell[0]) is not None
    return False


def _spans_of(table: Table, row: int, name: str, cell: Any) -> list[Span]:
    if not cell:  # tools leave the field out where a text has no entity
        return []
    items = cell if isinstance(cell, list) else [cell]
    spans = []
    for item in items:
        span = as_span(item)
        if span is None:
            raise TfbertError(
                f"{table.at(row)}: {clip(str(item))} in column {name!r} is not a span. Give each a "
                f"start, an end and one label, or set {option('layout', 'plain')}."
            )
        spans.append(span)
    return spans


def _first_of(record: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((record[name] for name in names if record.get(name) is not None), None)


def _offset(value: Any) -> int | None:
    """Return a whole number, which pandas may have written as `4.0`, or None for anything else."""
    match = re.fullmatch(r"([0-9]{1,11})(?:\.0+)?", str(value))
    return int(match[1]) if match else None
