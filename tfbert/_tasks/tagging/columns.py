"""A column of words, and one with a tag for each word."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from tfbert._base.errors import TfbertError
from tfbert._data.batching.words import spelled_out
from tfbert._data.columns.examples import Examples, LabelColumn, Texts, select_examples
from tfbert._data.readers.table import Table
from tfbert._tasks.columns import Columns, Names
from tfbert._tasks.tagging.tagged_words import (
    as_lists,
    holds_lists,
    holds_tagged_words,
    named_words,
    with_words_and_tags,
)

_ROWS_TO_JUDGE = 20
_MOST_PIECES_OF_A_WORD = 3  # as in "don't", which is split at its punctuation


class WordColumns(Columns):
    reads_words = True
    prefers_lines = True

    def claims(self, table: Table, text: Names, label: Names) -> bool:
        return "CoNLL" in table.how or holds_tagged_words(table, text, label)

    def select(self, table: Table, text: Names, label: Names) -> Examples:
        table, words, tags = with_words_and_tags(table, text, label)
        examples = select_examples(
            table, (table.name_of(words),), (table.name_of(tags),), self.holds_lists, self.cells
        )
        column = examples.labels[0]
        word_counts = pc.list_value_length(examples.texts[0]).to_numpy()
        tag_counts = np.array([len(value or ()) for value in column.values])[column.codes]
        wrong = np.flatnonzero(word_counts != tag_counts)
        if wrong.size:
            example = wrong[0]
            raise TfbertError(
                f"{examples.where(example)}: there are {word_counts[example]} words and "
                f"{tag_counts[example]} tags. Give each word one tag."
            )
        return examples

    def default_text(self, table: Table) -> Names:
        return named_words(table)

    def cells(self, table: Table, columns: list[int]) -> Texts:
        if len(columns) > 1:
            raise TfbertError("tagging reads single texts. Give --text one column.")
        if holds_lists(table, columns[0]):
            return (as_lists(table, columns[0]),)
        return (table.strings(columns[0]),)

    def holds_lists(self, column: LabelColumn) -> bool:
        return True

    def input_warnings(self, table: Table, columns: list[int]) -> list[str]:
        cells = [cell for cell in table.sample(columns[0]) if isinstance(cell, str)]
        has_sentences = any(len(spelled_out(cell)[1]) > _MOST_PIECES_OF_A_WORD for cell in cells)
        if len(cells) < _ROWS_TO_JUDGE or has_sentences:
            return []
        return [
            f"{table.source} seems to have a word in each row, and each row is tagged by itself. "
            "Give a sentence in each row, or a CoNLL file."
        ]

    def as_text(self, cell: Any) -> str:
        return " ".join(cell) if isinstance(cell, list) else cell
