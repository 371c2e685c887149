"""Walks through a JSON document, and holds only one of its inner values at a time.

ijson would refuse the bare NaN that Python writes for an empty cell, and respell numbers.
"""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from tfbert._base.errors import TfbertError
from tfbert._data.readers import limits
from tfbert._data.readers.records import JsonInteger

# Numbers stay text, so that labels come back as they were spelled.
DECODER = json.JSONDecoder(parse_int=JsonInteger, parse_float=str, strict=False)
_SPACE = re.compile(r"\s*")
_BLOCK = 1 << 20
_LONGEST_NUMBER = 400
_LONGEST_TOKEN = 16  # of those that fail to parse when cut short, such as -Infinity


class Cursor:
    """A position in a JSON text, which is read a block at a time."""

    def __init__(self, text: IO[str], source: object) -> None:
        self._text = text
        self._source = source
        self._buffer = ""
        self._at = 0  # the position in the buffer
        self._buffer_line = 1  # the line on which the buffer starts
        self.size = 0  # of the last value, in characters

    def peek(self) -> str:
        """Return the next character that is no space, or '' at the end."""
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._read():
                return self._buffer[self._at : self._at + 1]

    def value(self) -> Any:
        """Return the value that starts here, and move past it."""
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._buffer, self._at)
            except RecursionError:
                raise limits.too_deep(self._source) from None
            except json.JSONDecodeError as error:
                is_near_end = error.pos > len(self._buffer) - _LONGEST_TOKEN
                is_cut = is_near_end or "Unterminated" in error.msg
                ahead = error.pos - self._at
                if not (is_cut and self._read()):
                    raise self.error(error.msg, ahead) from None
                continue
            self.size = end - self._at
            # A number may continue in the next block.
            if len(self._buffer) - end > _LONGEST_NUMBER or not self._read():
                self._at += self.size
                return value

    def items(self) -> Iterator[Any]:
        """Yield the values of the array that starts here."""
        return (self.value() for _ in self._entries("[", "]"))

    def names(self) -> Iterator[str]:
        """Yield the keys of the object that starts here. The caller reads each one's value."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                raise self.error("Expecting a name in double quotes")
            key = self.value()
            self._expect(":")
            yield key

    def error(self, problem: str, ahead: int = 0) -> TfbertError:
        line = self._buffer_line + self._buffer.count("\n", 0, self._at + ahead)
        return TfbertError(
            f"{self._source}, line {line}, is not valid JSON ({problem}). Repair it."
        )

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        """Pause at the start of each entry of an array or an object, for the caller to read it."""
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
        """Replace what has been consumed with a further block. Return False at the end."""
        waiting = len(self._buffer) - self._at
        if waiting > limits.CELL:
            raise limits.large_cell(self._source)
        block = self._text.read(max(_BLOCK, waiting))
        self._buffer_line += self._buffer.count("\n", 0, self._at)
        self._buffer = self._buffer[self._at :] + block
        self._at = 0
        return bool(block)
