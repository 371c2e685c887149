"""A record for every row of some data. It is read twice: for its mistakes, and then for work."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.labels import Record
from tfbert._data.batching.tokens import chunks
from tfbert._data.columns.assignment import Names
from tfbert._data.columns.examples import lacks_text, tell_unused
from tfbert._data.columns.roles import TEXT_SETTING
from tfbert._data.columns.token_ids import warn_of_bare_ids
from tfbert._data.readers.records import FROM_PYTHON
from tfbert._data.readers.table import Table, join
from tfbert._inference.answerer import Answerer
from tfbert._inference.inputs import open_data, text_columns
from tfbert._inference.selection import (
    IdTypes,
    common_type,
    id_keys,
    rows_within,
    shard_rows,
    with_ids,
)


class PredictedRows(NamedTuple):
    chunks: Iterator[list[Record]]
    id_types: IdTypes


def predict_rows(
    answerer: Answerer,
    data: Any,
    reading: dict[str, Any],
    text: Names,
    id_columns: Names,
    shard: tuple[int, int],
) -> PredictedRows:
    model = answerer.model
    source = open_data(model, data, reading | {"shard": shard}, columns=(*text, *id_columns))
    first = next(source())
    ids = id_keys(first, id_columns, answerer.task.labels.record_fields)
    found = text_columns(model, first, text, id_columns, wants_one=not answerer.takes_pairs)
    columns = found.under(TEXT_SETTING)
    if len(columns) > 2:
        raise TfbertError(f"predict reads texts or pairs. Give {option('text')} fewer columns.")
    model.task.columns.check_inputs(first, columns)
    first_texts = model.task.columns.cells(first, columns)
    answerer.check(first_texts, first.at)
    for warning in answerer.input_warnings(first_texts):
        warn(warning)

    def tables() -> Iterator[Table]:
        return (table.with_columns(names) for table in source())

    names = first.names
    total, id_types = _survey(answerer, tables(), columns, ids)
    tell_unused(say, found.unused)
    if first.shard:
        say("Shard", f"{shard[0]}/{shard[1]}: {first.shard}")
    block = range(total) if first.shard else shard_rows(total, *shard)

    def records() -> Iterator[list[Record]]:
        with model.predicting(len(block) * answerer.runs) as predict:
            for table, rows in rows_within(block, tables()):
                texts = tuple(cells[rows] for cells in model.task.columns.cells(table, columns))
                by_chunk = (
                    answerer.records(answerer.outputs(chunk, predict), chunk)
                    for chunk in chunks(texts, answerer.runs)
                )
                yield from with_ids(by_chunk, table, rows, ids, id_types)

    return PredictedRows(records(), id_types)


def _survey(
    answerer: Answerer, tables: Iterator[Table], columns: list[int], ids: dict[str, int]
) -> tuple[int, IdTypes]:
    """Check every row. Return their number, and the types of the columns to copy."""
    id_types = dict.fromkeys(ids, pa.null())
    outlines = []
    bare = 0
    for table in tables:
        texts = answerer.model.task.columns.cells(table, columns)
        bare += answerer.check(texts, table.at)
        for key, index in ids.items():
            table.strings(index)  # refuses a column that cannot be copied as text
            id_types[key] = common_type(id_types[key], table.typed(index).type)
        faults = {**table.faults, "no text": np.flatnonzero(lacks_text(texts))}
        outlines.append(replace(table, names=(), columns=(), faults=faults))
    whole = join(outlines)
    if len(table.names) > len(columns) or whole.how != FROM_PYTHON:
        names = listing(map(table.name_of, columns))
        say("Data", f"{len(whole):,} rows of {whole.source} ({whole.how}); text: {names}")
    for fault, rows in whole.faults.items():
        if rows.size:
            where = whole.where(rows)
            warn(f"{whole.source} has {fault} in {where}; those predictions are null.")
    warn_of_bare_ids(whole.source, bare)
    return len(whole), id_types
