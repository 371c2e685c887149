"""A table as it was read, before any column has a meaning."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._errors import TfbertError, listing, nearest


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The user's word on how a delimited file is written; see RunConfig."""

    delimiter: str | None = None
    quoting: str = "auto"
    header: str = "auto"
    encoding: str | None = None


@dataclass(frozen=True)
class Table:
    source: str  # what messages call it
    names: tuple[str, ...]  # "0", "1" ... where the file names none
    columns: tuple[pa.ChunkedArray, ...]
    how: str  # the format, in words
    lines: np.ndarray | None = None  # each row's first line, where the source has lines

    def __len__(self) -> int:
        return len(self.columns[0])

    def where(self, rows: np.ndarray | list[int]) -> str:
        """Name rows as the user would look them up."""
        rows = np.asarray(rows)
        unit = "row" if self.lines is None else "line"
        numbers = rows + 1 if self.lines is None else self.lines[rows]
        return f"{unit}{'s' * (len(rows) > 1)} {listing(numbers.tolist(), most=5)}"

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
        column = self.columns[index]
        try:
            return pc.fill_null(column.cast(pa.large_string()), "")
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            raise TfbertError(
                f"column {self.names[index]!r} of {self.source} holds {column.type}, not text. "
                "Choose other columns with --text and --label."
            ) from None


def is_list(column: pa.ChunkedArray) -> bool:
    kind = column.type
    return (
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )
