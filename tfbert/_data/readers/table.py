"""A table as it was read, before any column has a meaning."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._data.readers.limits import check_columns

TEXT = pa.large_string()
LISTS = pa.list_(TEXT)
TRAINING = ("train", "training")
SCORING = ("validation", "valid", "val", "dev", "eval", "test")
_PLACES_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The user's word on how a source is written; see RunConfig."""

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
    thousands: str = "auto"
    wants_words: bool = False  # for tagging, so a file of two columns is most likely CoNLL
    wants_lines: bool = False  # so a file that is plainly no table has a text on each line
    may_be_lines: bool = False  # so a comma in prose, or a short first line, makes no table
    splits: tuple[str, ...] = TRAINING  # the part to take, of a source that has several
    for_prediction: bool = False  # so a blank row stays, and results line up with the input
    takes_prefixes: bool = True  # false for a model that was trained without a prefix column
    model_labels: tuple[str, ...] = ()  # where a model's labels are known already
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
    faults: Mapping[str, np.ndarray] = field(default_factory=dict)  # rows that are no data, by why
    class_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by column
    keeps_numbers: bool = False  # whether a new model's labels are the numbers, and not the names
    annotations: tuple[str, ...] = ()  # the columns that the format itself marks as labels
    reading: Reading = Reading()

    def __len__(self) -> int:
        return len(self.places)

    def where(self, rows: np.ndarray | list[int]) -> str:
        """Name rows as the user would look them up."""
        shown = np.asarray(rows)[:_PLACES_SHOWN]
        places = self.places[shown].tolist()
        if self.shards:
            files = np.searchsorted([first for first, _ in self.shards], shown, "right") - 1
            names = [self.shards[file][1] for file in files]
            if self.unit == "file":
                return name_places("file", names, len(rows))
            places = [f"{place} of {name}" for place, name in zip(places, names, strict=True)]
        return name_places(self.unit, places, len(rows))

    def at(self, row: int) -> str:
        return f"{self.source}, {self.where([row])}"

    def find(self, column: str) -> int | None:
        """A column's index: by its exact name, then in any case, then as a 0-based number."""
        loose = column.strip().casefold()
        for found in (
            [i for i, name in enumerate(self.names) if name == column],
            [i for i, name in enumerate(self.names) if name.strip().casefold() == loose],
        ):
            if len(found) > 1:
                raise TfbertError(
                    f"{self.source} has {len(found)} columns named {column!r}. "
                    f"Give the one you mean by its number: {listing(found)}."
                )
            if found:
                return found[0]
        return int(column) if column.isdecimal() and int(column) < len(self.names) else None

    def require(self, column: str, flag: str) -> int:
        index = self.find(column)
        if index is None:
            raise TfbertError(
                f"{self.source} has no column {column!r}.{nearest(column, self.names)} "
                f"Set {flag} to one of its columns: {listing(self.names, most=20)}."
            )
        return index

    def name_of(self, index: int) -> str:
        """What to call a column so that `find` returns it."""
        name = self.names[index]
        return name if name and self.names.count(name) == 1 else str(index)

    def strings(self, index: int) -> pa.ChunkedArray:
        """A column as text, with '' for what is missing."""
        return pc.fill_null(self.cast(index, TEXT), "")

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
                "Choose other columns with --text and --label."
            ) from None

    def with_column(self, name: str, cells: pa.ChunkedArray) -> "Table":
        """Replace the column `name`, or add it at the end."""
        if name not in self.names:
            return replace(self, names=(*self.names, name), columns=(*self.columns, cells))
        return self.with_cells(self.names.index(name), cells)

    def with_cells(self, index: int, cells: pa.ChunkedArray) -> "Table":
        return replace(self, columns=(*self.columns[:index], cells, *self.columns[index + 1 :]))

    def with_fault(self, reason: str, rows: list[int]) -> "Table":
        """Mark `rows` as unusable, for a reason that completes "skipped 3 with ..."."""
        if not rows:
            return self
        return replace(self, faults={**self.faults, reason: np.array(rows)})

    def sample(self, index: int, count: int = 200) -> list[Any]:
        """Cells from all over a column, since a file may be sorted. Faulty rows are left out."""
        rows = np.linspace(0, len(self) - 1, min(len(self), count)).astype(int)
        for faulty in self.faults.values():
            rows = np.setdiff1d(rows, faulty)
        cells = []
        start = 0
        for chunk in self.columns[index].chunks:  # `take` would first copy them into one piece
            own = rows[(rows >= start) & (rows < start + len(chunk))] - start
            start += len(chunk)
            with suppress(ValueError, OverflowError):  # a date that Python cannot hold, say
                cells += chunk.take(own).to_pylist()
        return cells

    def with_columns(self, names: tuple[str, ...]) -> "Table":
        """The columns `names`, in that order. Those that it lacks are empty."""
        if names == self.names:
            return self
        own, empty = dict(zip(self.names, self.columns, strict=True)), pa.nulls(len(self))
        columns = (own[name] if name in own else pa.chunked_array([empty]) for name in names)
        return replace(self, names=names, columns=tuple(columns))


# A source that has been opened. Each call reads it from the start, a part at a time.
Chunks = Callable[[], Iterator[Table]]


def join(parts: Iterable[Table]) -> Table:
    tables = list(parts)
    first, names = tables[0], tables[0].names
    if len(tables) == 1:
        return first
    if any(table.names != names for table in tables):
        names = tuple(dict.fromkeys(name for table in tables for name in table.names))
        check_columns(first.source, len(names))
        tables = [table.with_columns(names) for table in tables]
    starts = np.cumsum([0, *map(len, tables)]).tolist()
    placed = list(zip(starts, tables, strict=False))
    faults = {
        why: np.concatenate([at + t.faults[why] for at, t in placed if why in t.faults])
        for why in dict.fromkeys(why for table in tables for why in table.faults)
    }
    return replace(
        first,
        names=names,
        columns=tuple(_joined(tables, index) for index in range(len(names))),
        places=np.concatenate([table.places for table in tables]),
        shards=tuple((at + row, name) for at, table in placed for row, name in table.shards),
        faults=faults,
    )


def _joined(tables: list[Table], index: int) -> pa.ChunkedArray:
    kinds = {table.columns[index].type for table in tables} - {pa.null()}
    has_lists = any(is_list(table.columns[index]) for table in tables)
    kind = kinds.pop() if len(kinds) == 1 else LISTS if has_lists else TEXT
    return pa.chunked_array([c for table in tables for c in table.cast(index, kind).chunks], kind)


def name_places(unit: str, first: list[int] | list[str], count: int) -> str:
    shown = first[:_PLACES_SHOWN]
    more = f" and {count - len(shown):,} more" if count > len(shown) else ""
    return f"{unit}{'s' * (count > 1)} {listing(shown)}{more}"


def is_list(column: pa.ChunkedArray) -> bool:
    kind = column.type
    return (
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )
