"""A table with a word and its tag in each row, gathered into sentences."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._data.readers.conll import TAG
from tfbert._data.readers.header import ID_NAME, TAG_NAME
from tfbert._data.readers.table import LISTS, Table

_WORD_NAME = re.compile(r"(?:word|token|form|char)s?|text")
_GROUP_NAME = re.compile(
    r"(?:sent(?:ence)?|doc(?:ument)?|paragraph)[ _#.-]*(?:id|idx|index|no|nr|num|number)?"
)
_SENTENCE_NAME = re.compile(rf"(?=sent){_GROUP_NAME.pattern}")
_NEARLY_ALL = 0.9


def group_word_rows(
    table: Table, text: tuple[str, ...], label: tuple[str, ...], is_wanted: bool
) -> Table:
    """Return a table of lists of words and of tags. Other tables come back as they are.

    Unless tagging `is_wanted`, it takes tags such as B-LOC, or columns that are named as words,
    tags and sentences.
    """
    is_nested = any(pa.types.is_nested(column.type) for column in table.columns)
    if len(text) > 1 or len(label) > 1 or is_nested:
        return table
    tags = table.require(label[0], "label") if label else _tag_column(table)
    if tags is None or not _holds_single_words(table, tags):
        return table
    words = table.require(text[0], "text") if text else _word_column(table, tags)
    if words is None or words == tags or not _holds_single_words(table, words):
        return table
    if is_wanted or _holds_entity_tags(table, tags) or _names_words_of_sentences(table, words):
        return _grouped(table, words, tags)
    return table


def _names_words_of_sentences(table: Table, words: int) -> bool:
    """Return whether the column names say that each row is a word of a numbered sentence."""
    names = [name.casefold() for name in table.names]
    groups = [i for i, name in enumerate(names) if i != words and _GROUP_NAME.fullmatch(name)]
    # A column that holds the sentences themselves is the context of a word to be classified.
    are_ids = all(len(cell.split()) <= 2 for index in groups for cell in _cells(table, index))
    return bool(groups) and are_ids and names[words].startswith(("word", "token"))


def _grouped(table: Table, words: int, tags: int) -> Table:
    usable = np.ones(len(table), bool)
    for reason, rows in table.faults.items():
        warn(f"{table.source}: skipped {len(rows):,} with {reason}: {table.where(rows)}.")
        usable[rows] = False
    rows = np.flatnonzero(usable)
    starts = _sentence_starts(table, rows, taken=(words, tags))
    offsets = np.append(starts, len(rows)).astype(np.int32)

    def lists(column: pa.ChunkedArray) -> pa.ChunkedArray:
        cells = column.take(rows).combine_chunks()
        return pa.chunked_array([pa.ListArray.from_arrays(offsets, cells)], LISTS)

    word_lists = lists(table.strings(words))
    tag_lists = lists(pc.utf8_trim_whitespace(table.strings(tags)))
    first_rows = rows[starts]
    return replace(
        table,
        names=(table.name_of(words), table.name_of(tags)),
        columns=(word_lists, tag_lists),
        how=f"{table.how}, a word a row",
        places=table.places[first_rows],
        shards=tuple((int(np.searchsorted(first_rows, row)), name) for row, name in table.shards),
        faults={},
    )


def _sentence_starts(table: Table, rows: np.ndarray, taken: tuple[int, int]) -> np.ndarray:
    """Return the places in `rows` where a sentence's id changes, or else after empty lines."""

    def changes_in_columns(pattern: re.Pattern[str]) -> list[np.ndarray]:
        return [
            _changes(_ids(table, index, rows))
            for index, name in enumerate(table.names)
            if index not in taken and pattern.fullmatch(name.casefold())
        ]

    for pattern in (_GROUP_NAME, ID_NAME, re.compile(r"\d+")):
        # A column that changes on most rows numbers the words.
        changes = [
            starts for starts in changes_in_columns(pattern) if 1 < len(starts) <= len(rows) / 2
        ]
        if changes:
            return np.unique(np.concatenate(changes))
    gaps = np.flatnonzero(np.diff(table.places[rows]) != np.diff(rows)) + 1
    if gaps.size:
        return np.append(0, gaps)
    # With no other sign, a column named as the sentence's id counts however short the sentences.
    for starts in changes_in_columns(_SENTENCE_NAME):
        if 1 < len(starts) < len(rows):
            return starts
    raise TfbertError(
        f"{table.source} has a word in each row, and nothing that shows where sentences end. Add a "
        "sentence_id column, or an empty line after each sentence. To take each row as an "
        f"example, set {option('layout', 'plain')}."
    )


def _ids(table: Table, index: int, rows: np.ndarray) -> list[str]:
    """Return a column's cells in one spelling, so that ` 7`, `7` and `7.0` are the same id."""
    cells = pc.utf8_trim_whitespace(table.strings(index).take(rows))
    return pc.replace_substring_regex(cells, r"^(\d+)\.0$", r"\1").to_pylist()


def _changes(cells: list[str]) -> np.ndarray:
    """Return where each run of one value begins. An empty cell continues the run."""
    starts = [0]
    current = cells[0]
    for row, cell in enumerate(cells):
        if cell and cell != current:
            starts.append(row)
            current = cell
    return np.array(starts)


def _tag_column(table: Table) -> int | None:
    """Return the last column of tags such as B-LOC, or else the one that is named as tags."""
    columns = range(len(table.names))
    found = [index for index in columns if _holds_entity_tags(table, index)]
    found = found or [i for i in columns if TAG_NAME.fullmatch(table.names[i].casefold())]
    return found[-1] if found else None


def _word_column(table: Table, tags: int) -> int | None:
    others = [index for index in range(len(table.names)) if index != tags]
    named = [index for index in others if _WORD_NAME.fullmatch(table.names[index].casefold())]
    if named:
        return named[0]

    def variety(index: int) -> int:
        return len({cell for cell in _cells(table, index) if any(map(str.isalpha, cell))})

    return max(others, key=variety, default=None)


def _holds_single_words(table: Table, index: int) -> bool:
    cells = _cells(table, index)
    # Chinese and Japanese have no spaces, but their words are short.
    single = [
        cell for cell in cells if len(cell.split()) == 1 and (cell.isascii() or len(cell) < 25)
    ]
    return len(single) > _NEARLY_ALL * len(cells)


def _holds_entity_tags(table: Table, index: int) -> bool:
    """Return whether a column holds tags. Classes such as `E-commerce` have no O beside them."""
    cells = _cells(table, index)
    tags = list(filter(TAG.fullmatch, cells))
    return "O" in tags and len(tags) > _NEARLY_ALL * len(cells)


def _cells(table: Table, index: int) -> list[str]:
    return [str(cell).strip() for cell in table.sample(index, 1000) if cell is not None]
