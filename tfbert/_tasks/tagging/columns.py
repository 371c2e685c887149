"""A column of words, and one with a tag for each word."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.columns import Columns
from tfbert._data.batching.words import spelled_out
from tfbert._data.columns.assignment import Names, assign, assign_by_name
from tfbert._data.columns.examples import Examples, LabelColumn, Texts, examples_from
from tfbert._data.columns.layouts.spans import holds_spans
from tfbert._data.columns.profiles import Profile
from tfbert._data.columns.roles import LABEL, LABEL_SETTING, TEXT, TEXT_SETTING, Role
from tfbert._data.readers.conll import TAG
from tfbert._data.readers.table import LISTS, Table, is_list
from tfbert._tasks.tagging.spellings import usual_spellings
from tfbert._tasks.tagging.tagged_words import broken_list, from_spans, holds_lists, list_cells

_SAMPLE = 200
_ROWS_TO_JUDGE = 20
_MOST_PIECES_OF_A_WORD = 3  # as in "don't", which is split at its punctuation


def _holds_spans(column: Profile) -> bool:
    return holds_spans(column.table, column.index)


def _holds_plain_lists(column: Profile) -> bool:
    return holds_lists(column.table, column.index) and not _holds_spans(column)


_LISTS = (_holds_plain_lists, lambda column: column.name.isdecimal())
_WORDS = Role(
    title="words",
    setting=TEXT_SETTING,
    names=("tokens", "words", "text", "sentence"),
    accepts=lambda column: not column.holds_records,
    contents=_LISTS,
)
_TAGS = Role(
    title="tags",
    setting=LABEL_SETTING,
    names=("tags", "ner_tags", "labels", "ner", "label"),
    accepts=lambda column: not (column.holds_records or _holds_spans(column)),
    contents=_LISTS,
)
_SPANS = replace(_TAGS, title="spans", accepts=_holds_spans, contents=(_holds_spans,))
_SPANNED_TEXT = replace(TEXT, most=1)
_TO_PREDICT = replace(
    _WORDS, title="text", names=("tokens", "words", *TEXT.names), contents=TEXT.contents
)


class WordColumns(Columns):
    roles = (_WORDS, _TAGS)
    prediction_roles = (_TO_PREDICT, _TAGS)
    reads_words = True
    prefers_lines = True

    def claims(self, table: Table, text: Names, label: Names) -> bool:
        """Claim lists of words beside lists of the same lengths, or spans as the labels."""
        if "CoNLL" in table.how or self._has_aligned_lists(table, text, label):
            return True
        if not any(holds_spans(table, index) for index in range(len(table.names))):
            return False
        with suppress(TfbertError):  # then the columns are asked for later
            return holds_spans(table, assign(table, (TEXT, LABEL), text, label).of(LABEL)[0])
        return False

    def select(self, table: Table, text: Names, label: Names) -> Examples:
        has_spans = self._has_spans(table, text, label)
        found = assign(table, (_SPANNED_TEXT, _SPANS) if has_spans else self.roles, text, label)
        if len(found.under(TEXT_SETTING)) != 1 or len(found.under(LABEL_SETTING)) != 1:
            raise TfbertError(
                f"tagging needs a column of words and one of tags, and {table.source} (read as "
                f"{table.how}) has {listing(table.names)}. Name one each with {option('text')} and "
                f"{option('label')}."
            )
        (words,), (tags,) = found.under(TEXT_SETTING), found.under(LABEL_SETTING)
        if has_spans and is_list(table.columns[words]):
            raise TfbertError(
                f"the spans in {table.source} count the characters of one text. Name its column "
                f"with {option('text')}."
            )
        table = from_spans(table, words, tags) if has_spans else _from_lists(table, words, tags)
        return examples_from(table, found, self.holds_lists, self.cells)

    def _has_spans(self, table: Table, text: Names, label: Names) -> bool:
        if label:
            return holds_spans(table, table.require(label[0], "label"))
        has_some = any(holds_spans(table, index) for index in range(len(table.names)))
        return has_some and not self._has_aligned_lists(table, text, label)

    def _has_aligned_lists(self, table: Table, text: Names, label: Names) -> bool:
        found = assign_by_name(table, self.roles, text, label)
        columns = [*found.of(_WORDS), *found.of(_TAGS)]
        if len(table.names) == 2 and len(columns) < 2:
            columns = [1, 0] if found.of(_WORDS) == [1] or found.of(_TAGS) == [0] else [0, 1]
        if len(columns) != 2 or any(holds_spans(table, index) for index in columns):
            return False
        if not all(holds_lists(table, index) for index in columns):
            return False
        head = replace(table, columns=tuple(column[:_SAMPLE] for column in table.columns))
        head = replace(head, places=table.places[:_SAMPLE], faults={})
        words, tags = ([cell or [] for cell in list_cells(head, index)] for index in columns)
        aligned = [cell for cell, its in zip(words, tags, strict=True) if len(cell) == len(its)]
        has_words = not all(map(str.isdecimal, chain.from_iterable(words)))
        return has_words and len(aligned) > len(words) / 2

    def cells(self, table: Table, columns: list[int]) -> Texts:
        if len(columns) > 1:
            raise TfbertError(f"tagging reads single texts. Give {option('text')} one column.")
        if not holds_lists(table, columns[0]):
            return (table.strings(columns[0]),)
        cells = list_cells(table, columns[0])
        if None in cells:
            raise TfbertError(f"{table.at(cells.index(None))}: {broken_list(table, columns[0])}")
        return (pa.chunked_array([cells], LISTS),)

    def holds_lists(self, column: LabelColumn) -> bool:
        return True

    def check_inputs(self, table: Table, columns: list[int]) -> None:
        cells = [cell for cell in table.sample(columns[0]) if isinstance(cell, str)]
        has_sentences = any(len(spelled_out(cell)[1]) > _MOST_PIECES_OF_A_WORD for cell in cells)
        if len(cells) >= _ROWS_TO_JUDGE and not has_sentences and table.reading.layout != "plain":
            raise TfbertError(
                f"{table.source} seems to have a word in each row. Give a sentence in each row or "
                f"a CoNLL file, or set {option('layout', 'plain')} to tag each row by itself."
            )

    def as_text(self, cell: Any) -> str:
        return " ".join(cell) if isinstance(cell, list) else cell


def _from_lists(table: Table, words: int, tags: int) -> Table:
    """Return the table with lists in both columns, and with a few broken sentences set aside."""
    lists = []
    for index in (words, tags):
        cells = list_cells(table, index)
        broken = [row for row, cell in enumerate(cells) if cell is None]
        reason = f"a broken list in {table.names[index]}"
        table = table.with_few_faults(reason, broken, broken_list(table, index))
        lists.append([cell or [] for cell in cells])
    word_lists, tag_lists = lists

    faulty = set(chain.from_iterable(table.faults.values()))
    rows = [row for row, cell in enumerate(word_lists) if cell and row not in faulty]
    unequal = [row for row in rows if len(word_lists[row]) != len(tag_lists[row])]
    if unequal:
        counts = f"{len(word_lists[unequal[0]])} words and {len(tag_lists[unequal[0]])} tags"
        problem = f"there are {counts}. Give each word one tag."
        table = table.with_few_faults("more or fewer tags than words", unequal, problem)

    found = set(chain.from_iterable(tag_lists[row] for row in rows))
    reading = table.reading
    if reading.repair_labels == "on" and not reading.label_names:
        usual = usual_spellings(found)
        usual = {tag: usual[tag] for tag in usual.keys() - set(reading.model_labels)}
        tag_lists = [[usual.get(tag, tag) for tag in cell] for cell in tag_lists]
        found = {usual.get(tag, tag) for tag in found}
    unmarked = {tag for tag in found if not TAG.fullmatch(tag)}
    if unmarked and not unmarked >= found - {"O"}:  # plain tags would all be unmarked
        stray = [row for row in rows if not unmarked.isdisjoint(tag_lists[row])]
        first = listing(unmarked.intersection(tag_lists[stray[0]]))
        problem = f"the tag {first!r} is not O, B-TYPE or I-TYPE. Correct it."
        table = table.with_few_faults("a tag that is not O, B-TYPE or I-TYPE", stray, problem)
    table = table.with_cells(words, pa.chunked_array([word_lists], LISTS))
    return table.with_cells(tags, pa.chunked_array([tag_lists], LISTS))
