"""CoNLL files: a word and its tags on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from statistics import mode

import numpy as np
import pyarrow as pa

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._data.readers import limits
from tfbert._data.readers.file import File, without_byte_order_marks
from tfbert._data.readers.grid import GridRow, batched
from tfbert._data.readers.header import TAG_NAME
from tfbert._data.readers.table import LISTS, Chunks, Reading, Table

TAG = re.compile(r"O|[BIMESLU]-\S+")
_SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio")
_SAMPLE_LINES = 5000
_NEARLY_ALL = 0.9
_FEW = 0.1  # of the sentences, which may be broken
_MOST_PLAIN_TAGS = 50
_BYTES_PER_WORD = 30  # roughly, with its tags
_CONLLU_COLUMNS = 10
_CONLLU_PART_OF_SPEECH = 3  # the index of that column
# A contraction, whose words follow, or a word that is only implied.
_CONLLU_NON_WORD_ID = re.compile(r"\d+[-.]\d+")

Lines = Iterable[tuple[int, str]]  # each with its number


@dataclass(frozen=True)
class _LineForm:
    """How the lines of one file split into fields."""

    has_tabs: bool
    width: int

    def fields(self, line: str) -> list[str]:
        if self.has_tabs and "\t" in line:
            return [field.strip(" ") for field in line.split("\t")]
        fields = re.split(r"[ \t]+", line.lstrip(" \t"))
        if line.startswith("  ") and len(fields) == self.width - 1:  # the word is itself a space
            return [" ", *fields]
        return fields

    def sentences(self, lines: Lines) -> Iterator[list[GridRow]]:
        rows: list[GridRow] = []
        for number, line in lines:
            fields = self.fields(line)
            if not line or "-DOCSTART-" in (fields[0], fields[-1]):
                if rows:
                    yield rows
                rows = []
            elif len(fields) == _CONLLU_COLUMNS and _CONLLU_NON_WORD_ID.fullmatch(fields[0]):
                continue
            elif rows or not self._is_comment(line, fields):
                rows.append((number, fields))
        if rows:
            yield rows

    def _is_comment(self, line: str, fields: list[str]) -> bool:
        """Tell a comment from the first row of a sentence that begins with the word `#`."""
        has_words = any(" " in field for field in fields)
        is_tabbed_row = self.has_tabs and "\t" in line and not has_words
        is_row = is_tabbed_row or any(map(TAG.fullmatch, fields))
        return line.startswith("#") and not (is_row and len(fields) == self.width)


def open_conll(file: File, encoding: str, reading: Reading) -> Chunks | None:
    """Open a CoNLL file. Return None if the file is of another kind."""
    if reading.delimiter or reading.header == "yes":
        return None

    def lines() -> Iterator[tuple[int, str]]:
        with file.text(encoding, newline=None) as text:
            stripped = (line.rstrip(" \t\n") for line in without_byte_order_marks(text))
            numbered = enumerate(stripped, start=1)
            yield from islice(numbered, reading.skip_lines or 0, None)

    sample = list(islice(lines(), _SAMPLE_LINES))
    word_lines = [line for _, line in sample if line and not line.startswith("#")]
    shape = _find_shape(word_lines)
    if shape is None:
        return None
    sentences = list(shape.sentences(sample))
    rows = [fields for _, fields in chain.from_iterable(sentences) if len(fields) == shape.width]
    is_csv = any(all(mark in line for line in word_lines) for mark in ",;")
    is_expected = file.suffix in _SUFFIXES or (reading.wants_words and not is_csv)
    names = _column_names(rows, is_expected)
    if not names or (len(sentences) < 2 and not is_expected):
        return None

    _, first = sentences[0][0]
    has_header = len(first) == shape.width and _is_header(first, rows[1:], names.index("tags"))

    def chunks() -> Iterator[Table]:
        body = islice(lines(), 1, None) if has_header else lines()
        for batch in batched(shape.sentences(body), lambda words: _BYTES_PER_WORD * len(words)):
            broken = {}  # by the sentence's row: its first line of another width
            for row, sentence in enumerate(batch):
                for number, fields in reversed(sentence):
                    if len(fields) != shape.width:
                        broken[row] = (number, len(fields))
            if len(broken) > _FEW * len(batch):
                raise _wrong_width(file, *next(iter(broken.values())), shape.width)
            columns = tuple(_list_column(batch, index) for index in range(shape.width))
            places = np.array([sentence[0][0] for sentence in batch])
            table = Table(str(file), names, columns, f"CoNLL, {encoding}", places, "line")
            yield table.with_fault("a wrong number of fields", list(broken))

    return chunks


def _find_shape(lines: list[str]) -> _LineForm | None:
    """Return the shape that most lines have, or None if it cannot hold words and tags."""
    if not lines:
        return None
    has_tabs = sum("\t" in line for line in lines) > len(lines) / 2
    splitter = _LineForm(has_tabs, width=0)
    width = mode(len(splitter.fields(line)) for line in lines)
    return _LineForm(has_tabs, width) if 2 <= width <= limits.COLUMNS else None


def _wrong_width(file: File, line: int, fields: int, width: int) -> TfbertError:
    return TfbertError(
        f"{file}, line {line}: it has {fields} fields where other words have {width}. Repair it, "
        f"or set {option('delimiter')} if this is no CoNLL file."
    )


def _list_column(sentences: list[list[GridRow]], index: int) -> pa.ChunkedArray:
    cells = [[fields[min(index, len(fields) - 1)] for _, fields in rows] for rows in sentences]
    return pa.chunked_array([cells], LISTS)


def _is_header(first: list[str], rows: list[list[str]], tags: int) -> bool:
    """Return whether the first line holds names, as `word tag` does above tags such as B-LOC."""
    is_named = TAG_NAME.fullmatch(first[tags].casefold()) is not None
    return is_named and all(TAG.fullmatch(row[tags]) for row in rows)


def _column_names(rows: list[list[str]], is_expected: bool) -> tuple[str, ...]:
    """Name the columns `tokens`, `tags`, and the rest by number. Return () if there are no tags."""
    columns = list(zip(*rows, strict=True))
    tagged = []
    others = []
    for index, column in enumerate(columns):
        if _share(column, TAG) > _NEARLY_ALL or _holds_plain_entity_tags(column):
            tagged.append(index)
        elif _share(column, r"\d+") < _NEARLY_ALL:
            others.append(index)
    if not tagged and is_expected and len(others) > 1:
        tagged = [_plain_tag_column(columns, others)]
        others.remove(tagged[0])
    if not tagged or not others:
        return ()
    names = {others[0]: "tokens", _entity_column(columns, tagged): "tags"}
    return tuple(names.get(index, str(index)) for index in range(len(columns)))


def _holds_plain_entity_tags(cells: tuple[str, ...]) -> bool:
    """Return whether most words are outside, written O or 0, and the others have a few types."""
    types = set(cells) - {"O", "0"}
    are_names = all(re.fullmatch(r"[^\W\d][\w-]*", tag) for tag in types)
    return _share(cells, "O|0") > 0.5 and 0 < len(types) <= _MOST_PLAIN_TAGS and are_names


def _share(cells: tuple[str, ...], pattern: str | re.Pattern[str]) -> float:
    return sum(re.fullmatch(pattern, cell) is not None for cell in cells) / len(cells)


def _plain_tag_column(columns: list[tuple[str, ...]], candidates: list[int]) -> int:
    """Choose the column of tags that have no prefix, such as parts of speech."""
    if len(candidates) == 2:
        first, second = candidates
        if len(set(columns[first])) < len(set(columns[second])):
            return first
    if len(columns) == _CONLLU_COLUMNS and _CONLLU_PART_OF_SPEECH in candidates:
        return _CONLLU_PART_OF_SPEECH
    return candidates[-1]


def _entity_column(columns: list[tuple[str, ...]], tagged: list[int]) -> int:
    """Choose the last column of tags that holds more than entities nested in the one before."""

    def entity_types(index: int) -> set[str]:
        return {tag[2:] for tag in columns[index]} - {""}

    for index, before in pairwise(reversed(tagged)):
        types = entity_types(index)
        if types and types.isdisjoint(entity_types(before)):
            return index
    return tagged[0]
