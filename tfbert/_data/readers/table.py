"""A table as it was read, before any column has a meaning."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._base.options import option
from tfbert._data.readers.limits import check_columns

TEXT = pa.large_string()
LISTS = pa.list_(TEXT)
TRAINING = ("train", "training")
SCORING = ("validation", "valid", "val", "dev", "eval", "test")
_PLACES_SHOWN = 5
_FEW_FAULTS = 0.1  # of the rows


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a source: the user's settings (see RunConfig), then what the rows are for."""

    delimiter: str | None = None
    quoting: str = "auto"
    quote: str | None = None
    header: str = "auto"
    skip_lines: int | None = None
    ragged: str = "mend"
    encoding: str | None = None
    sheet: str | None = None
    download: bool = False
    layout: str = "auto"
    missing_labels: str = "auto"
    repair_labels: str = "on"
    thousands: str = "auto"
    largest_score: float | None = None
    group: str | None = None
    wants_words: bool = False  # for tagging, so a file of two columns is most likely CoNLL
    wants_lines: bool = False  # so a file that is plainly no table has a text on each line
    may_be_lines: bool = False  # so a comma in prose, or a short first line, makes no table
    splits: tuple[str, ...] = TRAINING  # the part to take, of a source that has several
    for_prediction: bool = False  # so a blank row stays, and results line up with the input
    takes_prefixes: bool = True  # false for a model that was trained without a prefix column
    mines_negatives: bool = False  # so that a ranker can learn from positives alone
    shard: tuple[int, int] = (0, 1)  # this job, and the number of those that share the source
    model_labels: tuple[str, ...] = ()  # where a model's labels are known already
    label_names: tuple[str, ...] = ()  # those that the user gave to numbered labels
    text_names: tuple[str, ...] = ()  # of the columns that are expected to hold the text


@dataclass(frozen=True)
class Table:
    source: str  # what messages call it
    names: tuple[str, ...]  # "0", "1" ... where the file names none
    columns: tuple[pa.ChunkedArray, ...]
    how: str  # the format, in words
    places: np.ndarray  # each row's first line, or its number
    unit: str = "row"  # of `places`
    shards: tuple[tuple[int, str], ...] = ()  # each file's first row, and its name
    faults: Mapping[str, np.ndarray] = field(default_factory=dict)  # unusable rows, by reason
    class_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by column
    keeps_numbers: bool = False  # whether a new model's labels are the numbers, and not the names
    annotations: tuple[str, ...] = ()  # the columns that the format itself marks as labels
    integers: frozenset[str] = frozenset()  # columns of text that the source has as whole numbers
    shard: str = ""  # in words, the part that is read, if the source could be split
    reading: Reading = Reading()

    def __len__(self) -> int:
        return len(self.places)

    def where(self, rows: np.ndarray | list[int]) -> str:
        """Name rows as the user would look them up."""
        shown = np.asarray(rows)[:_PLACES_SHOWN]
        places = self.places[shown].tolist()
        if self.shards:
            first_rows = [row for row, _ in self.shards]
            files = np.searchsorted(first_rows, shown, "right") - 1
            names = [self.shards[file][1] for file in files]
            if self.unit == "file":
                return name_places("file", names, len(rows))
            places = [f"{place} of {name}" for place, name in zip(places, names, strict=True)]
        return name_places(self.unit, places, len(rows))

    def at(self, row: int) -> str:
        """Name one row and its source, as a message begins."""
        return f"{self.source}, {self.where([row])}"

    def with_class_names(self, names: Mapping[str, tuple[str, ...]]) -> "Table":
        """Attach the class names, and empty the cells that hold -1, which means "no label"."""
        columns = []
        for name, column in zip(self.names, self.columns, strict=True):
            if name in names and pa.types.is_signed_integer(column.type):
                column = pc.if_else(pc.less(column, 0), None, column)
            elif name in names and column.type == TEXT:
                column = pc.if_else(pc.equal(column, "-1"), None, column)
            columns.append(column)
        return replace(self, columns=tuple(columns), class_names=names)

    def find(self, column: str) -> int | None:
        """Return a column's index: by its exact name, then in any case, then as a number."""
        found = [index for index, name in enumerate(self.names) if name == column]
        if not found:
            loose = column.strip().casefold()
            found = [i for i, name in enumerate(self.names) if name.strip().casefold() == loose]
        if len(found) > 1:
            raise TfbertError(
                f"{self.source} has {len(found)} columns named {column!r}. "
                f"Give the one you mean by its number: {listing(found)}."
            )
        if found:
            return found[0]
        if column.isdecimal() and int(column) < len(self.names):
            return int(column)
        return None

    def require(self, column: str, setting: str) -> int:
        """Return a column's index, or refuse with advice on how to give `setting`."""
        index = self.find(column)
        if index is None:
            raise TfbertError(
                f"{self.source} has no column {column!r}.{nearest(column, self.names)} "
                f"Set {option(setting)} to one of its columns: {listing(self.names, most=20)}."
            )
        return index

    def name_of(self, index: int) -> str:
        """Return what to call a column so that `find` finds it."""
        name = self.names[index]
        return name if name and self.names.count(name) == 1 else str(index)

    def strings(self, index: int) -> pa.ChunkedArray:
        """Return a column as text, with '' for what is missing."""
        return pc.fill_null(self.cast(index, TEXT), "")

    def typed(self, index: int) -> pa.ChunkedArray:
        """Return a column in the type that its source gives it."""
        column = self.columns[index]
        if self.names[index] in self.integers:
            with suppress(pa.ArrowInvalid):  # one is too large
                return column.cast(pa.int64())
        return column

    def cast(self, index: int, kind: pa.DataType) -> pa.ChunkedArray:
        column = self.columns[index]
        try:
            if kind == LISTS and not is_list(column):  # a lone label among lists
                cells = (chunk.to_pylist() for chunk in column.cast(TEXT).chunks)
                lists = ([None if cell is None else [cell] for cell in chunk] for chunk in cells)
                return pa.chunked_array([pa.array(chunk, LISTS) for chunk in lists], LISTS)
            return column.cast(kind)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError):
            raise TfbertError(
                f"column {self.names[index]!r} of {self.source} holds {column.type}, not text. "
                f"Choose other columns with {option('text')} and {option('label')}."
            ) from None

    def with_column(self, name: str, cells: pa.ChunkedArray) -> "Table":
        """Replace the column `name`, or add it at the end."""
        if name not in self.names:
            return replace(self, names=(*self.names, name), columns=(*self.columns, cells))
        return self.with_cells(self.names.index(name), cells)

    def with_cells(self, index: int, cells: pa.ChunkedArray) -> "Table":
        return replace(self, columns=(*self.columns[:index], cells, *self.columns[index + 1 :]))

    def with_annotation(self, name: str) -> "Table":
        """Mark the column `name` as one that the format itself gives as labels."""
        return replace(self, annotations=(*self.annotations, name))

    def with_fault(self, reason: str, rows: list[int]) -> "Table":
        """Mark `rows` as unusable, for a reason that completes "skipped 3 with ..."."""
        if not rows:
            return self
        return replace(self, faults={**self.faults, reason: np.array(rows)})

    def with_few_faults(self, reason: str, rows: list[int], problem: str) -> "Table":
        """Like `with_fault`, but raise `problem` if the rows are too many to be an accident."""
        if len(rows) > _FEW_FAULTS * len(self):
            raise TfbertError(f"{self.at(rows[0])}: {problem}")
        return self.with_fault(reason, rows)

    def sample(self, index: int, count: int = 200) -> list[Any]:
        """Return cells from all over a column, which may be sorted. Faulty rows are left out."""
        rows = np.linspace(0, len(self) - 1, min(len(self), count)).astype(int)
        for faulty in self.faults.values():
            rows = np.setdiff1d(rows, faulty)
        cells = []
        start = 0
        for chunk in self.columns[index].chunks:  # `take` would first copy them into one piece
            end = start + len(chunk)
            rows_in_chunk = rows[(rows >= start) & (rows < end)] - start
            with suppress(ValueError, OverflowError):  # a date that Python cannot hold, say
                cells += chunk.take(rows_in_chunk).to_pylist()
            start = end
        return cells

    def with_columns(self, names: tuple[str, ...]) -> "Table":
        """Return a table of the columns `names`, in that order. Those that it lacks are empty."""
        if names == self.names:
            return self
        by_name = dict(zip(self.names, self.columns, strict=True))
        empty = pa.chunked_array([pa.nulls(len(self))])
        columns = tuple(by_name.get(name, empty) for name in names)
        return replace(self, names=names, columns=columns)


# A source that has been opened. Each call reads it from the start, a part at a time.
Chunks = Callable[[], Iterator[Table]]


def join(parts: Iterable[Table]) -> Table:
    """Return one table with the rows of all parts, and every column that any of them has."""
    tables = list(parts)
    first = tables[0]
    if len(tables) == 1:
        return first
    names = first.names
    if any(table.names != names for table in tables):
        names = tuple(dict.fromkeys(name for table in tables for name in table.names))
        check_columns(first.source, len(names))
        tables = [table.with_columns(names) for table in tables]
    faults = defaultdict(list)
    shards: list[tuple[int, str]] = []
    start = 0
    for table in tables:
        for reason, rows in table.faults.items():
            faults[reason].append(start + rows)
        shards.extend((start + row, name) for row, name in table.shards)
        start += len(table)
    return replace(
        first,
        names=names,
        columns=tuple(_joined_column(tables, index) for index in range(len(names))),
        places=np.concatenate([table.places for table in tables]),
        shards=tuple(shards),
        integers=frozenset.intersection(*(table.integers for table in tables)),
        faults={reason: np.concatenate(rows) for reason, rows in faults.items()},
    )


def _joined_column(tables: list[Table], index: int) -> pa.ChunkedArray:
    kinds = {table.columns[index].type for table in tables} - {pa.null()}
    if len(kinds) == 1:
        kind = kinds.pop()
    elif any(is_list(table.columns[index]) for table in tables):
        kind = LISTS
    else:
        kind = TEXT
    chunks = [chunk for table in tables for chunk in table.cast(index, kind).chunks]
    return pa.chunked_array(chunks, kind)


def name_places(unit: str, first: list[int] | list[str], count: int) -> str:
    """Name the `first` few of `count` places, as in "lines 3, 8 and 20 more"."""
    shown = first[:_PLACES_SHOWN]
    units = f"{unit}s" if count > 1 else unit
    more = f" and {count - len(shown):,} more" if count > len(shown) else ""
    return f"{units} {listing(shown)}{more}"


def is_list(column: pa.ChunkedArray) -> bool:
    kind = column.type
    return (
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )
