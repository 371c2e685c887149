"""A first pass over data to predict, so that its mistakes are named before any work."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tfbert._base.console import say, warn
from tfbert._base.errors import listing
from tfbert._data.columns.examples import Texts, lacks_text
from tfbert._data.columns.token_ids import warn_of_bare_ids
from tfbert._data.readers.records import FROM_PYTHON
from tfbert._data.readers.table import Table, join
from tfbert._tasks.preprocessor import Where
from tfbert._tasks.task import Task


def survey(
    task: Task,
    tables: Iterator[Table],
    columns: list[int],
    id_columns: list[int],
    check: Callable[[Texts, Where], int],
) -> int:
    """Check every row, and return their number."""
    outlines = []
    bare = 0
    for table in tables:
        texts = task.columns.cells(table, columns)
        bare += check(texts, table.at)
        for index in id_columns:
            table.strings(index)  # refuses a column that cannot be copied as text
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
    return len(whole)
