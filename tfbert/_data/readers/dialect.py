"""One way to cut a text file into rows and fields."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from tfbert._data.readers import limits
from tfbert._data.readers.file import File
from tfbert._data.readers.grid import Row

NAMES = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "pipe", "@": "@"}
_NEVER = "\uffff"  # these three are noncharacters, which no text holds
_ESCAPED_QUOTE, _ESCAPED_DELIMITER = "\ufdd0", "\ufdd1"


class Inconsistent(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line} {problem}")
        self.line = line


class Loose(list[str]):
    """The fields of a line whose quotes do not pair up."""


class Blank(list[str]):
    """A line of delimiters alone. It is a row of empty cells, where an empty line is no row."""


@dataclass(frozen=True)
class Dialect:
    file: File
    encoding: str
    first_line: int
    delimiter: str | None  # None: a line is one field
    quote: str | None = None
    # How a quote inside a field is written. Where they are loose, some are not marked at all.
    inner: Literal["doubled", "backslash", "loose"] = "doubled"

    def __str__(self) -> str:
        if self.delimiter is None:
            return "one column"
        words = f"{NAMES.get(self.delimiter, repr(self.delimiter))}-separated"
        if self.quote != '"':
            words += f", quoted with {self.quote}" if self.quote else ", quoting off"
        return words + ", backslash escapes" * (self.inner == "backslash")

    def rows(self, width: int | None = None) -> Iterator[Row]:
        """Every row. An empty one has no fields."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.CELL))
        with self.file.text(self.encoding) as text:
            lines = islice(text, self.first_line - 1, None)
            if self.inner == "loose":
                rows = self._loose(lines, width)
            else:
                rows = self._escaped(lines) if self.inner == "backslash" else self._strict(lines)
            for line, fields in rows:
                if any(map(str.strip, fields)) or (fields == [""] and self.quote):
                    yield line, fields
                else:
                    yield line, Blank() if len(fields) > 1 else []

    def _reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter or _NEVER,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=bool(self.quote) and self._has_space_before_quotes(),
            strict=True,
        )

    def _has_space_before_quotes(self) -> bool:
        """Typed files put a space after every delimiter, the first line's too."""
        with self.file.text(self.encoding) as text:
            first = next(islice(text, self.first_line - 1, None), "")
        mark, bare = self.delimiter or _NEVER, "x".join(first.split(self.quote)[::2])
        return 0 < bare.count(mark) == bare.count(mark + " ")

    def _strict(self, lines: Iterable[str]) -> Iterator[Row]:
        reader, line = self._reader(lines), self.first_line
        try:
            for fields in reader:
                yield line, fields
                line = reader.line_num + self.first_line
        except csv.Error as error:
            raise Inconsistent(line, f"has a broken quote or field ({error})") from None

    def _escaped(self, lines: Iterable[str]) -> Iterator[Row]:
        # The csv module would also drop the backslash of C:\folder.
        quote, mark = self.quote or _NEVER, self.delimiter or _NEVER
        hidden = {quote: _ESCAPED_QUOTE, mark: _ESCAPED_DELIMITER, "\\": "\\"}
        escape = re.compile(rf"\\([{re.escape(''.join(hidden))}])")
        shown = str.maketrans(_ESCAPED_QUOTE + _ESCAPED_DELIMITER, quote + mark)
        for line, fields in self._strict(escape.sub(lambda m: hidden[m[1]], x) for x in lines):
            yield line, [field.translate(shown) for field in fields]

    def _loose(self, lines: Iterator[str], width: int | None) -> Iterator[Row]:
        """Where a quote would run on into other rows, its line is read by itself."""
        feed = _Feed(lines)
        reader, line, budget = self._reader(feed), self.first_line, 4 * self.file.size + (1 << 20)
        while True:
            feed.taken.clear()
            try:
                fields = next(reader)
                is_sound = len(feed.taken) == 1 or width in (None, len(fields))
            except StopIteration:
                return
            except csv.Error:
                is_sound = False
            if not is_sound:
                if (budget := budget - sum(map(len, feed.taken))) < 0:
                    raise Inconsistent(line, "has one of very many broken quotes")
                feed.waiting.extendleft(reversed(feed.taken[1:]))
                del feed.taken[1:]
                fields = self._split_loosely(feed.taken[0].rstrip("\r\n"))
            yield line, fields
            line += len(feed.taken)

    def _split_loosely(self, line: str) -> Loose:
        """A quote closes a field only at a delimiter, and one that never closes is text."""
        mark, quote = self.delimiter or _NEVER, self.quote or _NEVER
        fields = Loose()
        opened: list[str] = []
        quotes = 0
        for piece in line.split(mark):
            if not (opened or piece.lstrip().startswith(quote)):
                fields.append(piece)
                continue
            opened.append(piece)
            quotes += piece.count(quote)
            if piece.rstrip().endswith(quote) and not quotes % 2:
                fields.append(mark.join(opened).strip()[1:-1].replace(2 * quote, quote))
                opened = []
        fields.extend(opened)
        return fields


class _Feed(Iterator[str]):
    """Lines that can be put back."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self.waiting: deque[str] = deque()
        self.taken: list[str] = []

    def __next__(self) -> str:
        self.taken.append(self.waiting.popleft() if self.waiting else next(self._lines))
        return self.taken[-1]
