"""CoNLL files: a word and its tags on each line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from tfbert._base.errors import TfbertError
from tfbert._data.readers import limits
from tfbert._data.readers.file import File
from tfbert._data.readers.grid import batched
from tfbert._data.readers.header import TAG_NAME
from tfbert._data.readers.table import LISTS, Chunks, Reading, Table

TAG = re.compile(r"O|[BIMESLU]-\S+")
_SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio")
_SAMPLE_LINES = 5000
_USUAL = 0.9
_CONLLU = 10  # columns

Lines = Iterable[tuple[int, str]]


@dataclass(frozen=True)
class _Shape:
    has_tabs: bool
    width: int

    def fields(self, line: str) -> list[str]:
        if self.has_tabs and "\t" in line:
            return [field.strip(" ") for field in line.split("\t")]
        fields = re.split(r"[ \t]+", line.lstrip(" \t"))
        if line.startswith("  ") and len(fields) == self.width - 1:  # the word is itself a space
            return [" ", *fields]
        return fields

    def sentences(self, lines: Lines) -> Iterator[list[tuple[int, list[str]]]]:
        rows: list[tuple[int, list[str]]] = []
        for number, line in lines:
            fields = self.fields(line)
            if not line or "-DOCSTART-" in (fields[0], fields[-1]):
                yield from [rows] * bool(rows)
                rows = []
            elif len(fields) == _CONLLU and re.fullmatch(r"\d+[-.]\d+", fields[0]):
                continue  # a contraction, whose words follow, or a word that is only implied
            elif rows or not self._is_comment(line, fields):
                rows.append((number, fields))
        yield from [rows] * bool(rows)

    def _is_comment(self, line: str, fields: list[str]) -> bool:
        """A sentence may also begin with the word `#`."""
        is_row = (self.has_tabs and "\t" in line) or any(map(TAG.fullmatch, fields))
        return line.startswith("#") and not (is_row and len(fields) == self.width)


def open_conll(file: File, encoding: str, reading: Reading) -> Chunks | None:
    """None if the file is of another kind."""
    if reading.delimiter or reading.header == "yes":
        return None
    file.require_short_lines()

    def lines() -> Iterator[tuple[int, str]]:
        with file.text(encoding, newline=None) as text:
            numbered = enumerate((line.rstrip(" \t\n") for line in text), start=1)
            yield from islice(numbered, reading.skip_lines or 0, None)

    sample = list(islice(lines(), _SAMPLE_LINES))
    full = [line for _, line in sample if line and not line.startswith("#")]
    shape = _Shape(2 * sum("\t" in line for line in full) > len(full), 0)
    widths = Counter(len(shape.fields(line)) for line in full)
    if not widths or not 2 <= (width := widths.most_common(1)[0][0]) <= limits.COLUMNS:
        return None
    shape = _Shape(shape.has_tabs, width)
    sentences = list(shape.sentences(sample))
    rows = [fields for sentence in sentences for _, fields in sentence if len(fields) == width]
    is_csv = any(all(mark in line for line in full) for mark in ",;")
    is_expected = file.suffix in _SUFFIXES or (reading.wants_words and not is_csv)
    if not (names := _names(rows, is_expected)):
        return None
    if len(sentences) < 2 and not is_expected:
        return None

    first = sentences[0][0][1]
    has_header = len(first) == width and _is_header(first, rows[1:], names.index("tags"))

    def chunks() -> Iterator[Table]:
        body = islice(lines(), 1, None) if has_header else lines()
        for batch in batched(shape.sentences(body), lambda sentence: 30 * len(sentence)):
            for number, fields in (row for sentence in batch for row in sentence):
                if len(fields) != width:
                    raise TfbertError(
                        f"{file}, line {number}: it has {len(fields)} fields where other words "
                        f"have {width}. Mend it, or set --delimiter if this is no CoNLL file."
                    )
            columns = tuple(
                pa.chunked_array([[[row[i] for _, row in sentence] for sentence in batch]], LISTS)
                for i in range(width)
            )
            places = np.array([sentence[0][0] for sentence in batch])
            yield Table(str(file), names, columns, f"CoNLL, {encoding}", places, "line")

    return chunks


def _is_header(first: list[str], rows: list[list[str]], tags: int) -> bool:
    """A first line such as `word tag`, above tags such as B-LOC."""
    is_named = TAG_NAME.fullmatch(first[tags].casefold()) is not None
    return is_named and all(TAG.fullmatch(row[tags]) for row in rows)


def _names(rows: list[list[str]], is_expected: bool) -> tuple[str, ...]:
    """`tokens`, `tags`, and numbers for the other columns. None at all if there are no tags."""
    columns = list(zip(*rows, strict=True))

    def share(column: tuple[str, ...], pattern: str | re.Pattern[str]) -> float:
        return sum(re.fullmatch(pattern, cell) is not None for cell in column) / len(column)

    tagged = [i for i, column in enumerate(columns) if share(column, TAG) > _USUAL]
    others = [i for i, c in enumerate(columns) if i not in tagged and share(c, r"\d+") < _USUAL]
    if not tagged and is_expected and len(others) > 1:  # plain tags, such as parts of speech
        is_first = len(others) == 2 and len(set(columns[others[0]])) < len(set(columns[others[1]]))
        is_conllu = len(columns) == _CONLLU and 3 in others
        tagged = [others.pop(0 if is_first else others.index(3) if is_conllu else -1)]
    if not tagged or not others:
        return ()
    kinds = [{tag[2:] for tag in columns[i]} - {""} for i in tagged]
    while len(tagged) > 1 and (not (last := kinds.pop()) or last & kinds[-1]):
        tagged.pop()  # it holds the entities that are nested in the column before
    named = {others[0]: "tokens", tagged[-1]: "tags"}
    return tuple(named.get(i, str(i)) for i in range(len(columns)))
