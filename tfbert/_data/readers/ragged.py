"""Rows with more or fewer fields than the table has columns."""

import re
from collections import Counter
from functools import cached_property

from tfbert._data.readers.grid import with_width
from tfbert._data.readers.header import NUMBER

_WIDEST_JOINED = 50
_WORD = re.compile(r"[^\W\d_]{2,}\S*\s+\S|[\u0e00-\u0eff\u3040-\u9fff]{3}")


def is_prose(cells: list[str]) -> bool:
    """Return whether the cells are varied, and many of them hold several words."""
    cells = [cell[:200] for cell in cells if cell.strip()]
    is_varied = len(set(cells)) > len(cells) / 4
    return is_varied and sum(map(_has_words, cells)) > len(cells) / 3


def _has_words(cell: str) -> bool:
    is_mostly_letters = sum(map(str.isalpha, cell)) > len(cell) / 2  # which a date is not
    return is_mostly_letters and bool(_WORD.search(cell))


class RowRepairer:
    """Gives rows the table's width, judging by a sample of the other rows.

    A short row ends in empty cells. A long one has delimiters in its text that lack quotes.
    """

    def __init__(self, sample: list[list[str]], width: int, delimiter: str) -> None:
        self._sample = [fields for fields in sample if len(fields) >= width]
        self._regular_rows = [fields for fields in sample if len(fields) == width]
        self._width = width
        self._delimiter = delimiter

    def is_padded(self, fields: list[str]) -> bool:
        """Return whether a row is too long only by empty fields."""
        return len(fields) > self._width and not any(map(str.strip, fields[self._width :]))

    def repair(self, fields: list[str]) -> list[str] | None:
        """Return the row at the table's width, or None if that would take a guess."""
        if len(fields) < self._width or self.is_padded(fields):
            return with_width(fields, self._width)
        text = self._text_index
        if text is None:
            return None
        row = self._joined(fields, text)
        columns = self._joined_columns
        if not all(columns[index].admits(cell) for index, cell in enumerate(row) if index != text):
            return None
        # In `text,3,5` the 3 may as well belong to the next column.
        first_piece = fields[text]
        last_piece = fields[text + len(fields) - self._width]
        if text > 0 and columns[text - 1].knows(first_piece):
            return None
        if text + 1 < self._width and columns[text + 1].knows(last_piece):
            return None
        return row

    def without_extra_fields(self, fields: list[str]) -> list[str] | None:
        """Return an overlong row's first fields, if each of them suits its column."""
        row = fields[: self._width]
        cells = zip(self._regular_columns, row, strict=False)
        fits = all(column is None or column.admits(cell) for column, cell in cells)
        return row if self._regular_columns and fits else None

    @cached_property
    def _regular_columns(self) -> list["_Column | None"]:
        """The columns as rows of the right width show them. None stands for prose."""
        columns = (list(cells) for cells in zip(*self._regular_rows, strict=True))
        return [None if is_prose(cells) else _Column(cells, set(cells)) for cells in columns]

    @cached_property
    def _text_index(self) -> int | None:
        """The index of the one column of prose, if there is just one."""
        if self._width > _WIDEST_JOINED:
            return None
        found = list(filter(self._is_only_prose_column, range(self._width)))
        return found[0] if len(found) == 1 else None

    def _is_only_prose_column(self, text: int) -> bool:
        columns = self._cells_by_column(self._sample[:200], text)
        return [index for index, cells in enumerate(columns) if is_prose(cells)] == [text]

    @cached_property
    def _joined_columns(self) -> list["_Column"]:
        """The columns as the whole sample shows them, once its long rows are joined."""
        assert self._text_index is not None
        return [
            _Column(cells, trusted={fields[index] for fields in self._regular_rows})
            for index, cells in enumerate(self._cells_by_column(self._sample, self._text_index))
        ]

    def _cells_by_column(self, rows: list[list[str]], text: int) -> list[list[str]]:
        joined = (self._joined(fields, text) for fields in rows)
        return [list(cells) for cells in zip(*joined, strict=True)]

    def _joined(self, fields: list[str], text: int) -> list[str]:
        """Return the row with its surplus fields joined into the column at index `text`."""
        end = text + len(fields) - self._width + 1
        return [*fields[:text], self._delimiter.join(fields[text:end]), *fields[end:]]


class _Column:
    """What one column usually holds. `trusted` cells come from rows that needed no repair."""

    def __init__(self, cells: list[str], trusted: set[str]) -> None:
        counts = Counter(cell.strip().casefold() for cell in cells)
        self._values = {cell.strip().casefold() for cell in trusted}
        self._values |= {value for value, count in counts.items() if count > 1}
        self._holds_classes = len(counts) <= len(cells) / 2
        self._holds_numbers = sum(bool(NUMBER.fullmatch(c.strip())) for c in cells) > len(cells) / 2
        self._most_words = max((len(cell.split()) for cell in trusted), default=1)

    def knows(self, cell: str) -> bool:
        """Return whether the cell is a value that this column is known to hold."""
        if self._holds_numbers:
            return bool(NUMBER.fullmatch(cell.strip()))
        return bool(cell.strip()) and cell.strip().casefold() in self._values

    def admits(self, cell: str) -> bool:
        """Return whether the cell could stand in this column."""
        if self._holds_numbers or self._holds_classes:
            return self.knows(cell) or not cell.strip()
        return len(cell.split()) <= self._most_words
