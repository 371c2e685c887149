"""Walks through a JSON document, and holds only one of its inner values at a time."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from tfbert._base.errors import TfbertError
from tfbert._data.readers import limits

# Numbers stay text, so that labels come back as they were spelled.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
_SPACE = re.compile(r"\s*")
_BLOCK = 1 << 20
_LONGEST_NUMBER = 400


class Cursor:
    def __init__(self, text: IO[str], source: object) -> None:
        self._text, self._source = text, source
        self._buffer, self._at, self._lines = "", 0, 1
        self.size = 0  # of the last value

    def peek(self) -> str:
        """The next character that is no space, or '' at the end."""
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._read():
                return self._buffer[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._buffer, self._at)
            except RecursionError:
                raise limits.too_deep(self._source) from None
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self._buffer) - 16 or "Unterminated" in error.msg
                ahead = error.pos - self._at
                if not (is_cut and self._read()):
                    raise self.error(error.msg, ahead) from None
                continue
            self.size = end - self._at
            # A number may go on in the next block.
            if len(self._buffer) - end > _LONGEST_NUMBER or not self._read():
                self._at += self.size
                return value

    def items(self) -> Iterator[Any]:
        """The values of the array that starts here."""
        return (self.value() for _ in self._entries("[", "]"))

    def names(self) -> Iterator[str]:
        """The keys of the object that starts here. The caller reads each one's value."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                raise self.error("Expecting a name in double quotes")
            key = self.value()
            self._expect(":")
            yield key

    def error(self, problem: str, ahead: int = 0) -> TfbertError:
        line = self._lines + self._buffer.count("\n", 0, self._at + ahead)
        return TfbertError(f"{self._source}, line {line}, is not valid JSON ({problem}). Mend it.")

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._expect(",")
        self._at += 1

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self.error(f"Expecting {mark!r}")
        self._at += 1

    def _read(self) -> bool:
        waiting = len(self._buffer) - self._at
        if waiting > limits.CELL:
            raise limits.large_cell(self._source)
        block = self._text.read(max(_BLOCK, waiting))
        self._lines += self._buffer.count("\n", 0, self._at)
        self._buffer, self._at = self._buffer[self._at :] + block, 0
        return bool(block)
