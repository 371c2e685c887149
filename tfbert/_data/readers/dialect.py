"""One way to cut a text file into rows and fields."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from tfbert._data.readers import limits
from tfbert._data.readers.file import File, without_byte_order_marks
from tfbert._data.readers.grid import GridRow

DELIMITER_NAMES = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "pipe", "@": "@"}
# These three are Unicode noncharacters, which no text holds.
_NEVER = "\uffff"
_ESCAPED_QUOTE = "\ufdd0"
_ESCAPED_DELIMITER = "\ufdd1"


class Inconsistent(Exception):
    """A line does not fit the dialect that is being tried."""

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
    inner_quotes: Literal["doubled", "backslash", "loose"] = "doubled"

    def __str__(self) -> str:
        if self.delimiter is None:
            return "one column"
        words = f"{DELIMITER_NAMES.get(self.delimiter, repr(self.delimiter))}-separated"
        if self.quote != '"':
            words += f", quoted with {self.quote}" if self.quote else ", quoting off"
        if self.inner_quotes == "backslash":
            words += ", backslash escapes"
        return words

    def rows(self, width: int | None = None) -> Iterator[GridRow]:
        """Yield every row. An empty one has no fields."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.CELL))
        with self.file.text(self.encoding) as text:
            lines = without_byte_order_marks(islice(text, self.first_line - 1, None))
            if self.inner_quotes == "loose":
                rows = self._loose(lines, width)
            elif self.inner_quotes == "backslash":
                rows = self._escaped(lines)
            else:
                rows = self._strict(lines)
            for line, fields in rows:
                if any(map(str.strip, fields)) or (fields == [""] and self.quote):
                    yield line, fields
                elif len(fields) > 1:
                    yield line, Blank()
                else:
                    yield line, []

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
        """Return whether a space follows each delimiter of the first line, as in typed files."""
        with self.file.text(self.encoding) as text:
            first = next(islice(text, self.first_line - 1, None), "")
        delimiter = self.delimiter or _NEVER
        outside_quotes = "x".join(first.split(self.quote)[::2])
        count = outside_quotes.count(delimiter)
        return count > 0 and outside_quotes.count(delimiter + " ") == count

    def _strict(self, lines: Iterable[str]) -> Iterator[GridRow]:
        reader = self._reader(lines)
        line = self.first_line
        try:
            for fields in reader:
                yield line, fields
                line = reader.line_num + self.first_line
        except csv.Error as error:
            raise Inconsistent(line, f"has a broken quote or field ({error})") from None

    def _escaped(self, lines: Iterable[str]) -> Iterator[GridRow]:
        # The csv module's own escapes would also drop the backslash of C:\folder.
        quote = self.quote or _NEVER
        delimiter = self.delimiter or _NEVER
        stand_ins = {quote: _ESCAPED_QUOTE, delimiter: _ESCAPED_DELIMITER, "\\": "\\"}
        escape = re.compile(rf"\\([{re.escape(''.join(stand_ins))}])")
        originals = str.maketrans(_ESCAPED_QUOTE + _ESCAPED_DELIMITER, quote + delimiter)
        masked = (escape.sub(lambda match: stand_ins[match[1]], line) for line in lines)
        for line, fields in self._strict(masked):
            yield line, [field.translate(originals) for field in fields]

    def _loose(self, lines: Iterator[str], width: int | None) -> Iterator[GridRow]:
        """Yield rows. Where a quote would run on into other rows, read its line by itself."""
        feed = _Feed(lines)
        reader = self._reader(feed)
        line = self.first_line
        # Each broken quote may have the rest of the file read again, so that work is bounded.
        budget = 4 * self.file.size + (1 << 20)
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
                budget -= sum(map(len, feed.taken))
                if budget < 0:
                    raise Inconsistent(line, "has one of very many broken quotes")
                feed.put_back_all_but_first()
                fields = self._split_loosely(feed.taken[0].rstrip("\r\n"))
            yield line, fields
            line += len(feed.taken)

    def _split_loosely(self, line: str) -> Loose:
        """Split a line. A quote closes a field only at a delimiter, and an unclosed one is text."""
        delimiter = self.delimiter or _NEVER
        quote = self.quote or _NEVER
        fields = Loose()
        opened: list[str] = []
        quotes = 0
        for piece in line.split(delimiter):
            if not (opened or piece.lstrip().startswith(quote)):
                fields.append(piece)
                continue
            opened.append(piece)
            quotes += piece.count(quote)
            if piece.rstrip().endswith(quote) and quotes % 2 == 0:
                fields.append(delimiter.join(opened).strip()[1:-1].replace(2 * quote, quote))
                opened = []
        fields.extend(opened)
        return fields


class _Feed(Iterator[str]):
    """An iterator over lines that remembers the ones it gave, and can take them back."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._waiting: deque[str] = deque()
        self.taken: list[str] = []

    def __next__(self) -> str:
        line = self._waiting.popleft() if self._waiting else next(self._lines)
        self.taken.append(line)
        return line

    def put_back_all_but_first(self) -> None:
        self._waiting.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]
