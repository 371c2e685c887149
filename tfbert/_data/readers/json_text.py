"""JSON Lines, and JSON in the layouts that people and pandas write."""

import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

from tfbert._base.errors import TfbertError
from tfbert._data.readers import limits
from tfbert._data.readers.file import File
from tfbert._data.readers.header import TEXT_NAME
from tfbert._data.readers.json_cursor import DECODER, Cursor
from tfbert._data.readers.parts import choose_sheet
from tfbert._data.readers.records import SourceRecord, record_tables
from tfbert._data.readers.squad import is_squad_item, squad_rows
from tfbert._data.readers.table import SCORING, TRAINING, Chunks, Reading, Table, join

_LINES_SUFFIXES = (".jsonl", ".ndjson")
# An object, an array of objects or of arrays, or one of spaCy's pairs of a text and annotations.
_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*\[\s*"|\s*\["[^\n]*",\s*\{"')
_HEAD = 1 << 16

Items = Callable[[Cursor], Iterator[Any]]  # yields a document's records


@dataclass(frozen=True)
class _Member:
    """What one key of the top object holds."""

    opening: str  # [ or {, or '' for a plain value
    size: int
    first: Any  # an array's first item, an object's first key, or the plain value
    key_checksum: int = 0  # of an object's keys

    @property
    def is_list_of_records(self) -> bool:
        return self.opening == "[" and type(self.first) is dict


def is_json(file: File, encoding: str) -> bool:
    with file.text(encoding) as text:
        return file.suffix in (*_LINES_SUFFIXES, ".json") or bool(_START.match(text.read(_HEAD)))


def open_json(file: File, encoding: str, reading: Reading) -> Chunks:
    with file.text(encoding, newline=None) as text:
        head = text.read(_HEAD).lstrip()
    if not head:
        raise TfbertError(f"{file} is empty. Give a file with rows in it.")
    if _is_json_lines(file, head):
        file.require_short_lines()
        return lambda: _tables(_lines(file, encoding), file, "JSON Lines", "line")
    document = _Document(file, encoding)
    if head.startswith("["):
        return document.records(_items_of_arrays, "JSON")
    return document.open_object(reading)


def _tables(records: Iterator[SourceRecord], file: File, how: str, unit: str) -> Iterator[Table]:
    """Return the records as tables. SQuAD's articles and paragraphs give a row per question."""
    first = list(islice(records, 1))
    records = chain(first, records)
    if first and is_squad_item(first[0][2]):
        rows = enumerate(squad_rows(item for _, _, item in records), start=1)
        records = ((number, len(str(row["context"])), row) for number, row in rows)
        how = "SQuAD"
        unit = "record"
    return record_tables(records, str(file), how, unit)


def _is_json_lines(file: File, head: str) -> bool:
    first, _, rest = head.partition("\n")
    if file.suffix in _LINES_SUFFIXES and first.startswith('{"'):
        return True
    try:
        return bool(DECODER.decode(first) and rest.strip())
    except (ValueError, RecursionError):
        return False


def _lines(file: File, encoding: str) -> Iterator[SourceRecord]:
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


def _items_of_arrays(cursor: Cursor) -> Iterator[Any]:
    """Yield the items of each array up to the end of the file."""
    while cursor.peek():
        yield from cursor.items()


def _top_values(cursor: Cursor) -> Iterator[Any]:
    while cursor.peek():
        yield cursor.value()


def _numbered(cursor: Cursor, items: Iterable[Any]) -> Iterator[SourceRecord]:
    """Give each item its number and its size, as `cursor` reads it."""
    for number, item in enumerate(items, start=1):
        yield number, cursor.size, item


@dataclass(frozen=True)
class _Document:
    """A file that holds one JSON value, or several that are not one to a line."""

    file: File
    encoding: str

    def records(self, items: Items, how: str) -> Chunks:
        def chunks() -> Iterator[Table]:
            with self._cursor() as cursor:
                records = _numbered(cursor, items(cursor))
                yield from _tables(records, self.file, how, "record")

        return chunks

    def open_object(self, reading: Reading) -> Chunks:
        """Find the rows of a document that starts with an object."""
        members = self._members()
        if "data" in members and is_squad_item(members["data"].first):
            return self.records(partial(_items_under, wanted="data"), "SQuAD")
        openings = {member.opening for member in members.values()}
        record_lists = [key for key, member in members.items() if member.is_list_of_records]
        is_wrapper = reading.sheet or any(_names_text(members[key].first) for key in record_lists)
        is_record = _names_text(key for key, member in members.items() if not member.opening)
        if not members or (is_record and not is_wrapper):
            return self.records(_top_values, "JSON")
        if openings == {"{"}:
            has_row_numbers = all(str(member.first).isdecimal() for member in members.values())
            first_key = next(iter(members))
            if has_row_numbers and not first_key.isdecimal():
                return self._columns(members)
            return self.records(_keyed_records, "JSON, a record for each key")
        if "columns" in members and "data" in members:  # pandas's `split`
            names = self._column_names()
            return self.records(partial(_named_rows, names=names), "JSON")
        if record_lists:
            key = choose_sheet(self.file, record_lists, reading, "lists of records")
            return self._records_under(key)
        pairs = members.get("annotations")
        if pairs and type(pairs.first) is list and dict in map(type, pairs.first):
            # spaCy's (text, annotations) pairs, beside a list of the classes.
            return self._records_under("annotations")
        row_lists = [key for key, member in members.items() if type(member.first) is list]
        if row_lists and (reading.sheet or not {*TRAINING, *SCORING}.isdisjoint(row_lists)):
            return self._records_under(choose_sheet(self.file, row_lists, reading, "lists of rows"))
        if openings == {"["}:
            return self._columns(members)
        return self.records(lambda cursor: iter([cursor.value()]), "JSON")

    @contextmanager
    def _cursor(self) -> Iterator[Cursor]:
        with self.file.text(self.encoding, newline=None) as text:
            yield Cursor(text, self.file)

    def _records_under(self, key: str) -> Chunks:
        return self.records(partial(_items_under, wanted=key), f"JSON, under {key!r}")

    def _members(self) -> dict[str, _Member]:
        """Describe the top object's values. Return {} if the file is one object after another."""
        members: dict[str, _Member] = {}
        with self._cursor() as cursor:
            for key in cursor.names():
                members[key] = _measure(cursor)
                if len(members) > limits.COLUMNS:  # so these are rows
                    return members
            return {} if cursor.peek() else members

    def _column_names(self) -> list[str]:
        def records(cursor: Cursor) -> Iterator[Any]:
            return ({"columns": name} for name in _items_under(cursor, "columns"))

        table = join(self.records(records, how="")())
        limits.check_columns(self.file, len(table))
        return table.strings(0).to_pylist()

    def _columns(self, members: dict[str, _Member]) -> Chunks:
        """Open an object that holds a column under each key."""
        if len({(member.size, member.key_checksum) for member in members.values()}) > 1:
            raise TfbertError(
                f"the columns of {self.file} do not have the same rows. Give each the same, or "
                "write a list of records."
            )

        def chunks() -> Iterator[Table]:
            columns = []
            with self._cursor() as cursor:
                for key in cursor.names():
                    records = _numbered(cursor, ({key: cell} for cell in _values(cursor)))
                    tables = list(record_tables(records, str(self.file), "JSON", "record"))
                    if tables:
                        columns.append(join(tables))
            if columns:
                names = tuple(name for table in columns for name in table.names)
                arrays = tuple(array for table in columns for array in table.columns)
                yield replace(columns[0], names=names, columns=arrays, how="JSON, by columns")

        return chunks


def _names_text(keys: Iterable[str]) -> bool:
    return any(TEXT_NAME.fullmatch(key.casefold()) for key in keys)


def _measure(cursor: Cursor) -> _Member:
    """Move past the value that starts here, without holding all of it, and describe it."""
    opening = cursor.peek()
    if opening not in ("[", "{"):
        return _Member("", 1, cursor.value())
    size = 0
    first = None
    key_checksum = 0
    entries = cursor.items() if opening == "[" else cursor.names()
    for entry in entries:
        if size == 0:
            first = entry
        size += 1
        if opening == "{":
            key_checksum = zlib.crc32(ascii(entry).encode(), key_checksum)
            cursor.value()
    return _Member(opening, size, first, key_checksum)


def _values(cursor: Cursor) -> Iterator[Any]:
    if cursor.peek() == "{":
        return (cursor.value() for _ in cursor.names())
    return cursor.items()


def _items_under(cursor: Cursor, wanted: str) -> Iterator[Any]:
    """Yield the items of the array that the top object holds under the key `wanted`."""
    for key in cursor.names():
        if key == wanted:
            yield from cursor.items()
        else:
            _measure(cursor)


def _named_rows(cursor: Cursor, names: list[str]) -> Iterator[Any]:
    for row in _items_under(cursor, "data"):
        if type(row) is not list:
            yield row
        elif len(row) == len(names):
            yield dict(zip(names, row, strict=True))
        else:
            raise cursor.error(f"a row has {len(row)} values for {len(names)} columns")


def _keyed_records(cursor: Cursor) -> Iterator[Any]:
    for key in cursor.names():
        record = cursor.value()
        yield {"id": key, **record} if type(record) is dict else {"id": key, "value": record}
