"""JSON Lines, and JSON in the layouts that people and pandas write."""

import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from tfbert._base.errors import TfbertError
from tfbert._data.readers import limits
from tfbert._data.readers.file import File
from tfbert._data.readers.header import TEXT_NAME
from tfbert._data.readers.json_cursor import DECODER, Cursor
from tfbert._data.readers.parts import choose_sheet
from tfbert._data.readers.records import record_tables
from tfbert._data.readers.table import Chunks, Reading, Table, join

_LINES = (".jsonl", ".ndjson")
_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*\[\s*"|\s*\["[^\n]*",\s*\{"')
_HEAD = 1 << 16

Items = Callable[[Cursor], Iterator[Any]]


@dataclass(frozen=True)
class _Member:
    """What one key of the top object holds."""

    opening: str  # [ or {, or '' for a plain value
    size: int
    first: Any  # an array's first item, an object's first key, or the plain value
    keys: int = 0  # a checksum of an object's keys


def is_json(file: File, encoding: str) -> bool:
    with file.text(encoding) as text:
        return file.suffix in (*_LINES, ".json") or bool(_START.match(text.read(_HEAD)))


def open_json(file: File, encoding: str, reading: Reading) -> Chunks:
    with file.text(encoding, newline=None) as text:
        head = text.read(_HEAD).lstrip()
    if not head:
        raise TfbertError(f"{file} is empty. Give a file with rows in it.")
    first, _, rest = head.partition("\n")
    is_one_line = False
    with suppress(ValueError, RecursionError):
        is_one_line = bool(DECODER.decode(first))
    if (is_one_line and rest.strip()) or (file.suffix in _LINES and first.startswith('{"')):
        file.require_short_lines()
        return lambda: record_tables(_lines(file, encoding), str(file), "JSON Lines", "line")
    document = _Document(file, encoding)
    if head.startswith("["):
        return document.records(lambda cursor: _each(cursor, cursor.items), "JSON")
    return document.of_object(reading)


def _lines(file: File, encoding: str) -> Iterator[tuple[int, int, Any]]:
    with file.text(encoding, newline=None) as text:
        for number, line in enumerate(text, start=1):
            if line.isspace():
                continue
            try:
                yield number, len(line), DECODER.decode(line.lstrip("\ufeff"))
            except RecursionError:
                raise limits.too_deep(f"{file}, line {number},") from None
            except json.JSONDecodeError as error:
                raise TfbertError(
                    f"{file}, line {number}, is not a JSON Lines record ({error.msg}). "
                    'Write one {"text": ...} on each line.'
                ) from None


def _each(cursor: Cursor, read: Callable[[], Iterator[Any]]) -> Iterator[Any]:
    """`read` again and again, to the end of the file."""
    while cursor.peek():
        yield from read()


@dataclass(frozen=True)
class _Document:
    file: File
    encoding: str

    def records(self, items: Items, how: str) -> Chunks:
        def chunks() -> Iterator[Table]:
            with self.file.text(self.encoding, newline=None) as text:
                cursor = Cursor(text, self.file)
                records = ((n, cursor.size, x) for n, x in zip(count(1), items(cursor)))
                yield from record_tables(records, str(self.file), how, "record")

        return chunks

    def of_object(self, reading: Reading) -> Chunks:
        members = self._members()
        kinds = {member.opening for member in members.values()}
        lists = [k for k, m in members.items() if m.opening == "[" and type(m.first) is dict]
        is_wrapper = reading.sheet or any(_names_text(members[key].first) for key in lists)
        is_record = _names_text(key for key, member in members.items() if not member.opening)
        if not members or (is_record and not is_wrapper):
            return self.records(lambda c: _each(c, lambda: iter([c.value()])), "JSON")
        if kinds == {"{"}:
            are_columns = not next(iter(members)).isdecimal() and all(
                str(member.first).isdecimal() for member in members.values()
            )
            if are_columns:
                return self._columns(members)
            return self.records(_keyed, "JSON, a record for each key")
        if "columns" in members and "data" in members:  # pandas's `split`
            names = self._whole("columns")
            return self.records(
                lambda c: (self._named(names, row, c) for row in _under(c, "data")), "JSON"
            )
        if lists:
            key = choose_sheet(self.file, lists, reading, "lists of records")
            return self.records(lambda cursor: _under(cursor, key), f"JSON, under {key!r}")
        pairs = members.get("annotations")
        if pairs and type(pairs.first) is list and dict in map(type, pairs.first):
            # spaCy's (text, annotations) pairs, beside a list of the classes.
            return self.records(lambda c: _under(c, "annotations"), "JSON, under 'annotations'")
        if kinds == {"["}:
            return self._columns(members)
        return self.records(lambda cursor: iter([cursor.value()]), "JSON")

    def _members(self) -> dict[str, _Member]:
        """Empty if the file is one object after another."""
        members: dict[str, _Member] = {}
        with self.file.text(self.encoding, newline=None) as text:
            cursor = Cursor(text, self.file)
            for key in cursor.names():
                members[key] = _measure(cursor)
                if len(members) > limits.COLUMNS:  # so these are rows
                    return members
            return {} if cursor.peek() else members

    def _whole(self, key: str) -> list[str]:
        table = join(self.records(lambda c: ({key: x} for x in _under(c, key)), "")())
        limits.check_columns(self.file, len(table))
        return table.strings(0).to_pylist()

    def _named(self, names: list[str], row: Any, cursor: Cursor) -> Any:
        if type(row) is list and len(row) != len(names):
            raise cursor.error(f"a row has {len(row)} values for {len(names)} columns")
        return dict(zip(names, row, strict=True)) if type(row) is list else row

    def _columns(self, members: dict[str, _Member]) -> Chunks:
        if len({(member.size, member.keys) for member in members.values()}) > 1:
            raise TfbertError(
                f"the columns of {self.file} do not have the same rows. Give each the same, or "
                "write a list of records."
            )

        def chunks() -> Iterator[Table]:
            columns = []
            with self.file.text(self.encoding, newline=None) as text:
                cursor = Cursor(text, self.file)
                for key in cursor.names():
                    cells = ((n, cursor.size, {key: x}) for n, x in enumerate(_values(cursor), 1))
                    if tables := list(record_tables(cells, str(self.file), "JSON", "record")):
                        columns.append(join(tables))
            if columns:
                names = tuple(name for table in columns for name in table.names)
                arrays = tuple(array for table in columns for array in table.columns)
                yield replace(columns[0], names=names, columns=arrays, how="JSON, by columns")

        return chunks


def _names_text(keys: Iterable[str]) -> bool:
    return any(TEXT_NAME.fullmatch(key.casefold()) for key in keys)


def _measure(cursor: Cursor) -> _Member:
    opening, size, first, keys = cursor.peek(), 0, None, 0
    if opening not in ("[", "{"):
        return _Member("", 1, cursor.value())
    for entry in cursor.items() if opening == "[" else cursor.names():
        first, size = first if size else entry, size + 1
        if opening == "{":
            keys = zlib.crc32(ascii(entry).encode(), keys)
            cursor.value()
    return _Member(opening, size, first, keys)


def _values(cursor: Cursor) -> Iterator[Any]:
    if cursor.peek() == "{":
        return (cursor.value() for _ in cursor.names())
    return cursor.items()


def _under(cursor: Cursor, wanted: str) -> Iterator[Any]:
    for key in cursor.names():
        if key == wanted:
            yield from cursor.items()
        else:
            _measure(cursor)


def _keyed(cursor: Cursor) -> Iterator[Any]:
    for key in cursor.names():
        record = cursor.value()
        yield {"id": key, **record} if type(record) is dict else {"id": key, "value": record}
