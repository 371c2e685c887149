"""A column of sources and one of targets, and perhaps one of prefixes."""

from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._contracts.columns import Columns
from tfbert._data.columns.assignment import Assignment, Names, assign, assign_by_name
from tfbert._data.columns.examples import Examples, Texts, examples_from, lacks_text
from tfbert._data.columns.profiles import profile
from tfbert._data.columns.roles import LABEL, LABEL_SETTING, TEXT_SETTING, Role
from tfbert._data.columns.roles import TEXT as ANY_TEXT
from tfbert._data.columns.token_ids import IGNORED, holds_ids, id_cells
from tfbert._data.readers.lines import LINE_PAIRS
from tfbert._data.readers.table import TEXT, Table, is_list

_ANYTHING = (lambda column: True,)
_SOURCE = Role(
    title="source",
    setting=TEXT_SETTING,
    names=(
        *("source", "src", "input", "inputs", "input_text", "source_text", "dialogue"),
        *("article", "document", "text", "question", "prompt", "input_ids"),
    ),
    contents=_ANYTHING,
)
_TARGET = Role(
    title="target",
    setting=LABEL_SETTING,
    names=(
        *("target", "tgt", "output", "targets", "target_text", "summary", "highlights"),
        *("translation", "answer", "completion", "labels", "label"),
    ),
    contents=_ANYTHING,
)
_SOURCE_TO_PREDICT = replace(
    _SOURCE, names=(*_SOURCE.names, *ANY_TEXT.names), contents=ANY_TEXT.contents
)
_PREFIX = "prefix"
_SAMPLE = 200


class SourceAndTargetColumns(Columns):
    roles = (_SOURCE, _TARGET)
    prediction_roles = (_SOURCE_TO_PREDICT, _TARGET)
    prefers_lines = True

    def claims(self, table: Table, text: Names, label: Names) -> bool:
        """Claim targets of several words, few of which are alike."""
        if table.how == LINE_PAIRS:
            return True
        found = assign_by_name(table, self.roles, text, label)
        if len(found.of(_TARGET)) != 1 or len(text) > 1:
            return False
        (target,) = found.of(_TARGET)
        cells = table.sample(target, _SAMPLE)
        sentences = list(filter(_is_sentence, cells))
        # Under this name, sources and targets may repeat, as they do beside several prefixes.
        may_repeat = table.names[target].casefold() == "target_text"
        count = len(sentences) if may_repeat else len(set(sentences))
        if count <= max(4, 0.7 * len(cells)):
            return False
        # A column such as `summary` may also be a text beside the labels.
        others = [
            profile(table, table.require(name, "text"))
            for name in found.unused
            if name not in _prefix_names(table)
        ]
        return bool(label) or not any(
            LABEL.is_named(other) or (other.holds_labels and not other.is_bookkeeping)
            for other in others
        )

    def select(self, table: Table, text: Names, label: Names) -> Examples:
        reserved = tuple(name for name in _prefix_names(table) if name not in (*text, *label))
        found = assign(table, self.roles, text, label, reserved)
        if len(found.of(_SOURCE)) != 1 or len(found.of(_TARGET)) != 1:
            raise TfbertError(
                "seq2seq needs a column of sources and one of targets. Name one each with "
                f"{option('text')} and {option('label')}, or give two line-aligned files as "
                "SOURCES,TARGETS."
            )
        (source,), (target,) = found.of(_SOURCE), found.of(_TARGET)
        if _holds_target_ids(table, source, target):
            cells = id_cells(table, target, are_labels=True).to_pylist()
            # A target of nothing but padding and ignored tokens is a missing one.
            cells = [cell if set(cell) - {IGNORED, 0} else None for cell in cells]
            table = table.with_cells(target, pa.chunked_array([cells]))
        if table.names[target].casefold() == _PREFIX:  # it cannot be both
            table = replace(table, reading=replace(table.reading, takes_prefixes=False))
        return examples_from(table, found, self.holds_lists, self.cells, are_labels_texts=True)

    def to_predict(self, table: Table, text: Names, id_columns: Names = ()) -> Assignment:
        reserved = tuple(name for name in _prefix_names(table, 1) if name not in text)
        return super().to_predict(table, text, (*id_columns, *reserved))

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
        columns = [examples.table.require(name, "text") for name in examples.text_names]
        return {} if _prefix_column(examples.table, columns) is None else {"layout": "prefixed"}

    def check_inputs(self, table: Table, columns: list[int]) -> None:
        if table.reading.layout != "prefixed" or _prefix_column(table, columns) is not None:
            return
        if not all(": " in str(cell) for cell in table.sample(columns[0]) if cell):
            raise TfbertError(
                f"the model is trained with a prefix before each source, and {table.source} has "
                "none. Add a prefix column, or write each text as 'PREFIX: text'."
            )


def _holds_target_ids(table: Table, source: int, target: int) -> bool:
    """Return whether the targets are lists, or lists written as text beside sources that are."""
    if is_list(table.columns[target]):
        return True
    cells = [str(cell).strip() for cell in table.columns[target][:_SAMPLE].to_pylist()]
    return holds_ids(table, source) and all(not cell or cell.startswith("[") for cell in cells)


def _prefix_names(table: Table, other_roles: int = 2) -> Names:
    """Return the column of prefixes, if the table has enough columns beside it."""
    index = _prefix_column(table, texts=[])
    return () if index is None or len(table.names) <= other_roles else (table.name_of(index),)


def _prefix_column(table: Table, texts: list[int]) -> int | None:
    names = [name.casefold() for name in table.names]
    is_wanted = table.reading.takes_prefixes and table.reading.layout != "plain"
    if not is_wanted or _PREFIX not in names or names.index(_PREFIX) in texts:
        return None
    return names.index(_PREFIX)


def _is_sentence(cell: Any) -> bool:
    """Return whether a cell is running text, and not a list of labels."""
    if not isinstance(cell, str):
        return False
    words = cell.split()
    separators = sum(cell.count(mark) for mark in ",;|")
    has_enough_words = len(words) > 2 + 2 * separators
    return has_enough_words and cell[0] not in "[({" and any(word.isalpha() for word in words)
