"""Rows with more or fewer fields than the table has columns."""

import re
from collections import Counter
from functools import cached_property

from tfbert._data.readers.header import NUMBER

_WIDEST_JOINED = 50
_WORD = re.compile(r"[^\W\d_]{2,}\S*\s+\S|[\u0e00-\u0eff\u3040-\u9fff]{3}")


def is_prose(cells: list[str]) -> bool:
    """Varied, of several words, and mostly letters, which a date is not."""
    cells = [cell[:200] for cell in cells if cell.strip()]
    wordy = sum(bool(_WORD.search(c)) and sum(map(str.isalpha, c)) > len(c) / 2 for c in cells)
    return wordy > len(cells) / 3 and len(set(cells)) > len(cells) / 4


class Mender:
    """A short row ends in empty cells. A long one has delimiters in its text that lack quotes."""

    def __init__(self, sample: list[list[str]], width: int, delimiter: str) -> None:
        self._sample = [fields for fields in sample if len(fields) >= width]
        self._width, self._delimiter = width, delimiter

    def is_padded(self, fields: list[str]) -> bool:
        return len(fields) > self._width and not any(map(str.strip, fields[self._width :]))

    def mend(self, fields: list[str]) -> list[str] | None:
        if len(fields) < self._width or self.is_padded(fields):
            return (fields + [""] * self._width)[: self._width]
        if (at := self._text) is None:
            return None
        row, columns = self._joined(fields, at), self._columns
        if not all(columns[i].admits(cell) for i, cell in enumerate(row) if i != at):
            return None
        # In `text,3,5` the 3 may as well belong to the next column.
        edges = (at - 1, fields[at]), (at + 1, fields[at + len(fields) - self._width])
        return None if any(i in columns and columns[i].knows(x) for i, x in edges) else row

    def without_extra_fields(self, fields: list[str]) -> list[str] | None:
        """Return an overlong row's first fields, if each of them suits its column."""
        row = fields[: self._width]
        cells = zip(self._plain_columns, row, strict=False)
        fits = all(column is None or column.admits(cell) for column, cell in cells)
        return row if self._plain_columns and fits else None

    @cached_property
    def _plain_columns(self) -> list["_Column | None"]:
        """The columns as rows of the right width show them. None stands for prose."""
        whole = (fields for fields in self._sample if len(fields) == self._width)
        columns = (list(cells) for cells in zip(*whole, strict=True))
        return [None if is_prose(cells) else _Column(cells, set(cells)) for cells in columns]

    @cached_property
    def _text(self) -> int | None:
        """The one column of prose, if there is just one."""
        if self._width > _WIDEST_JOINED:
            return None
        found = [
            at
            for at in range(self._width)
            if [i for i, cells in enumerate(self._cells(at, 200)) if is_prose(cells)] == [at]
        ]
        return found[0] if len(found) == 1 else None

    @cached_property
    def _columns(self) -> dict[int, "_Column"]:
        assert self._text is not None
        whole = [fields for fields in self._sample if len(fields) == self._width]
        return {
            i: _Column(cells, {fields[i] for fields in whole})
            for i, cells in enumerate(self._cells(self._text, len(self._sample)))
        }

    def _cells(self, at: int, rows: int) -> list[list[str]]:
        joined = (self._joined(fields, at) for fields in self._sample[:rows])
        return [list(cells) for cells in zip(*joined, strict=True)]

    def _joined(self, fields: list[str], at: int) -> list[str]:
        end = at + len(fields) - self._width + 1
        return [*fields[:at], self._delimiter.join(fields[at:end]), *fields[end:]]


class _Column:
    def __init__(self, cells: list[str], trusted: set[str]) -> None:
        counts = Counter(cell.strip().casefold() for cell in cells)
        self._values = {cell.strip().casefold() for cell in trusted}
        self._values |= {value for value, count in counts.items() if count > 1}
        self._holds_classes = len(counts) <= len(cells) / 2
        self._holds_numbers = sum(bool(NUMBER.fullmatch(c.strip())) for c in cells) > len(cells) / 2
        self._most_words = max((len(cell.split()) for cell in trusted), default=1)

    def knows(self, cell: str) -> bool:
        if self._holds_numbers:
            return bool(NUMBER.fullmatch(cell.strip()))
        return bool(cell.strip()) and cell.strip().casefold() in self._values

    def admits(self, cell: str) -> bool:
        if self._holds_numbers or self._holds_classes:
            return self.knows(cell) or not cell.strip()
        return len(cell.split()) <= self._most_words
