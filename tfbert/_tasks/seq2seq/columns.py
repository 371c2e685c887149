"""A column of sources and one of targets, and perhaps one of prefixes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.errors import TfbertError, listing
from tfbert._data.columns.choice import NoLabel, text_columns
from tfbert._data.columns.examples import Examples, Texts, lacks_text, select_examples
from tfbert._data.columns.profiles import profile
from tfbert._data.columns.token_ids import IGNORED, holds_ids, id_cells
from tfbert._data.readers.header import ID_NAME, LABEL_NAME, LIKELY_LABEL_NAME, MASK_NAME, NUMBER
from tfbert._data.readers.lines import LINE_PAIRS
from tfbert._data.readers.table import TEXT, Table, is_list
from tfbert._tasks.columns import Columns, Names, first_of

# The usual names of each column, the likeliest first.
_SOURCES: Names = (
    *("source", "src", "input", "inputs", "input_text", "source_text", "dialogue"),
    *("article", "document", "text", "question", "prompt", "input_ids"),
)
_TARGETS: Names = (
    *("target", "tgt", "output", "targets", "target_text", "summary", "highlights"),
    *("translation", "answer", "completion", "labels", "label"),
)
_PREFIX = "prefix"
_SAMPLE = 200


class SourceAndTargetColumns(Columns):
    prefers_lines = True

    def claims(self, table: Table, text: Names, label: Names) -> bool:
        """Claim targets of several words, few of which are alike."""
        if table.how == LINE_PAIRS:
            return True
        named = label or table.annotations or first_of(table, _TARGETS)
        if len(named) != 1:
            return False
        target = table.require(named[0], "--label")
        if is_list(table.columns[target]):
            return False
        rows = np.linspace(0, len(table) - 1, min(len(table), _SAMPLE)).astype(int)

        def sample(column: int) -> list[Any]:
            return table.columns[column].take(rows).to_pylist()

        sentences = [cell for cell in sample(target) if _is_sentence(cell)]
        # Under this name, sources and targets may repeat, as they do beside several prefixes.
        may_repeat = table.names[target].casefold() == "target_text"
        count = len(sentences) if may_repeat else len(set(sentences))
        given = [table.require(name, "--text") for name in text]
        if count <= max(4, 0.7 * len(rows)) or target in given or len(given) > 1:
            return False
        if label:
            return True
        # A column such as `summary` may also be a text beside the labels.
        sources = first_of(table, _SOURCES) if may_repeat else ()
        others = _free_columns(table, [target, *given])
        return not any(
            _may_hold_labels(table.names[column], sample(column))
            for column in others
            if table.names[column] not in sources
        )

    def select(self, table: Table, text: Names, label: Names) -> Examples:
        text, label = _source_and_target(table, text, label)
        source = table.require(text[0], "--text")
        target = table.require(label[0], "--label")
        if _holds_target_ids(table, source, target):
            cells = id_cells(table, target, are_labels=True).to_pylist()
            # A target of nothing but padding and ignored tokens is a missing one.
            cells = [cell if set(cell) - {IGNORED, 0} else None for cell in cells]
            table = table.with_cells(target, pa.chunked_array([cells]))
        if label[0].casefold() == _PREFIX:  # it cannot be both
            table = replace(table, reading=replace(table.reading, takes_prefixes=False))
        return select_examples(
            table, text, label, self.holds_lists, self.cells, are_labels_texts=True
        )

    def default_text(self, table: Table) -> Names:
        return first_of(table, _SOURCES)

    def cells(self, table: Table, columns: list[int]) -> Texts:
        """A source follows its row's prefix and a colon, as in `summarize: ...`."""
        texts = super().cells(table, columns)
        index = _prefix_column(table, columns)
        if index is None or len(texts) > 1 or is_list(texts[0]):
            return texts
        prefixes = pc.utf8_rtrim(pc.utf8_trim_whitespace(table.strings(index)), ": ")
        joined = pc.binary_join_element_wise(prefixes, texts[0], pa.scalar(": ", TEXT))
        is_blank = lacks_text((prefixes, texts[0]))
        return (pc.if_else(is_blank, texts[0], joined),)

    def settled_reading(self, examples: Examples) -> dict[str, str]:
        columns = [examples.table.require(name, "--text") for name in examples.text_names]
        return {} if _prefix_column(examples.table, columns) is None else {"layout": "prefixed"}

    def input_warnings(self, table: Table, columns: list[int]) -> list[str]:
        if table.reading.layout != "prefixed" or _prefix_column(table, columns) is not None:
            return []
        if all(": " in str(cell) for cell in table.sample(columns[0]) if cell):
            return []
        return [
            f"the model is trained with a prefix before each source, and {table.source} has none. "
            "Add a prefix column, or write each text as 'PREFIX: text'."
        ]


def _source_and_target(table: Table, text: Names, label: Names) -> tuple[Names, Names]:
    """Return the columns that are given, else those with usual names, else the ones left over."""
    text = text or first_of(table, _SOURCES)
    label = label or table.annotations or first_of(table, _TARGETS)
    if table.annotations and not text:
        text = tuple(map(table.name_of, text_columns(table, (), label)))
    taken = [table.require(name, "--text") for name in text]
    taken += [table.require(name, "--label") for name in label]
    rest = [table.name_of(column) for column in _free_columns(table, taken)]
    if len(rest) + len(taken) == 2:
        text = text or (rest[0],)
        label = label or (rest[-1],)
    if len(text) != 1 or len(label) != 1:
        error_type = TfbertError if rest or label else NoLabel
        raise error_type(
            f"seq2seq needs a column of sources and one of targets, and {table.source} has "
            f"{listing(table.names)}. Name one each with --text and --label, or give two "
            "line-aligned files as SOURCES,TARGETS."
        )
    return text, label


def _holds_target_ids(table: Table, source: int, target: int) -> bool:
    """Return whether the targets are lists, or lists written as text beside sources that are."""
    if is_list(table.columns[target]):
        return True
    cells = [str(cell).strip() for cell in table.columns[target][:_SAMPLE].to_pylist()]
    return holds_ids(table, source) and all(not cell or cell.startswith("[") for cell in cells)


def _free_columns(table: Table, taken: list[int]) -> list[int]:
    """Return the other columns that could be sources or targets."""
    names = [name.casefold() for name in table.names]
    candidates = [
        index
        for index, name in enumerate(names)
        if not (ID_NAME.fullmatch(name) or MASK_NAME.fullmatch(name))
    ]
    free = [index for index in candidates if index not in taken]
    if len(candidates) > 2:
        free = [index for index in free if names[index] != _PREFIX]
    return [index for index in free if not profile(table, index).holds_dates]


def _prefix_column(table: Table, texts: list[int]) -> int | None:
    names = [name.casefold() for name in table.names]
    is_wanted = table.reading.takes_prefixes and table.reading.layout != "plain"
    if not is_wanted or _PREFIX not in names or names.index(_PREFIX) in texts:
        return None
    return names.index(_PREFIX)


def _may_hold_labels(name: str, cells: list[Any]) -> bool:
    if LABEL_NAME.fullmatch(name.casefold()) or LIKELY_LABEL_NAME.fullmatch(name.casefold()):
        return True
    distinct = set(map(str, cells))
    return 1 < len(distinct) <= len(cells) / 2 or all(map(NUMBER.fullmatch, distinct))


def _is_sentence(cell: Any) -> bool:
    """Return whether a cell is running text, and not a list of labels."""
    if not isinstance(cell, str):
        return False
    words = cell.split()
    separators = sum(cell.count(mark) for mark in ",;|")
    has_enough_words = len(words) > 2 + 2 * separators
    return has_enough_words and cell[0] not in "[({" and any(word.isalpha() for word in words)
