"""The usable rows of a table: texts, and labels as the user wrote them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.console import Tell, caveat, warn
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._data.columns.assignment import Assignment, assign
from tfbert._data.columns.layouts.cells import printed_list
from tfbert._data.columns.layouts.spans import holds_spans
from tfbert._data.columns.missing_labels import missing_spellings, placeholders
from tfbert._data.columns.roles import LABEL, LABEL_SETTING, TEXT, TEXT_SETTING
from tfbert._data.columns.token_ids import are_ids, holds_ids, id_cells
from tfbert._data.readers.table import SCORING, Table, is_list

Texts = tuple[pa.ChunkedArray, ...]  # one column of texts, words or token ids, or two of texts
_MOST_UNUSED_SHOWN = 40


@dataclass(frozen=True)
class LabelColumn:
    """A column of labels, with each distinct value held once so that work on them stays small."""

    name: str
    values: list[Any]  # text, or a tuple of texts where the column holds lists
    codes: np.ndarray  # each example's index into `values`
    is_annotation: bool = False  # whether the file's format says that these are labels
    thousands: str = "auto"  # the setting of that name

    @property
    def holds_single_choices(self) -> bool:
        """Whether each text has exactly one class, which is written as a list."""
        values = [value for value in self.values if value is not None or not self.is_annotation]
        return all(type(value) is tuple and len(value) == 1 for value in values)


@dataclass(frozen=True)
class Probabilities:
    """Labels that were given as a probability for each."""

    values: np.ndarray  # [examples, labels]
    names: list[str]
    columns: tuple[str, ...]  # that they were read from


@dataclass(frozen=True)
class Examples:
    """The rows of a table that have a text, and a label if one is needed."""

    table: Table
    rows: np.ndarray  # each example's row in the table
    text_names: tuple[str, ...]
    texts: Texts
    labels: tuple[LabelColumn, ...]
    skipped: dict[str, np.ndarray]  # the table's other rows, by why
    probabilities: Probabilities | None = None  # if so, `labels` has the likeliest
    unused: tuple[str, ...] = ()  # the table's columns that have no role
    label_source: tuple[str, ...] | None = None  # the columns behind labels that were derived

    @property
    def label_names(self) -> tuple[str, ...]:
        """The names of the table's columns that hold the labels."""
        if self.label_source is not None:
            return self.label_source
        if self.probabilities:
            return self.probabilities.columns
        return tuple(column.name for column in self.labels)

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        rows = f"{len(self):,} rows of {self.table.source} ({self.table.how})"
        kind = "token ids" if are_ids(self.texts[0]) else "text"
        labels = listing(self.label_names)
        return f"{rows}; {kind}: {listing(self.text_names)}; label: {labels or 'none'}"

    def describe(self, tell: Tell, topic: str = "Data") -> None:
        tell(topic, str(self))
        tell_unused(tell, self.unused)

    def where(self, example: int) -> str:
        return self.table.at(self.rows[example])

    def error(self, column: LabelColumn, code: int, problem: str) -> TfbertError:
        """Return an error about a label, at the first place where it stands."""
        first_example = int(np.argmax(column.codes == code))
        return TfbertError(f"{self.where(first_example)}: {problem}")

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names that the source gives to the numbers in its one label column."""
        if len(self.labels) != 1:
            return ()
        return self.table.class_names.get(self.labels[0].name, ())

    def with_class_names(self) -> "Examples":
        """Return the examples with the source's class names in place of its numbers."""
        names = {str(number): name for number, name in enumerate(self.class_names)}

        def named(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(named, value))
            return names.get(value, value)

        column = self.labels[0]
        column = replace(column, values=list(map(named, column.values)))
        return replace(self, labels=(column,))


def tell_unused(tell: Tell, names: tuple[str, ...]) -> None:
    if names:
        tell("Unused", listing(names, most=_MOST_UNUSED_SHOWN))


class RowFilter:
    """Sets a table's rows aside, each for the first reason that applies, and warns of them."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.usable = np.ones(len(table), bool)
        self.skipped: dict[str, np.ndarray] = {}
        for reason, faulty in table.faults.items():
            self.skip(reason, faulty)

    def skip(self, reason: str, rows: np.ndarray, advice: str = "") -> None:
        rows = rows[self.usable[rows]]
        if rows.size:
            where = self.table.where(rows)
            tell = caveat if self.table.reading.splits == SCORING else warn
            tell(f"{self.table.source}: skipped {len(rows):,} with {reason}: {where}.{advice}")
            self.skipped[reason] = rows
            self.usable[rows] = False

    def require_some(self) -> None:
        if not self.usable.any():
            raise TfbertError(
                f"no row of {self.table.source} has text and a label. Check {option('text')} and "
                f"{option('label')}."
            )


def select_examples(
    table: Table,
    text: tuple[str, ...],
    label: tuple[str, ...] | None,
    holds_lists: Callable[[LabelColumn], bool],
) -> Examples:
    """Read a text or a pair, and its labels. A `label` of None asks for no labels."""
    return examples_from(table, assign(table, (TEXT, LABEL), text, label), holds_lists)


def examples_from(
    table: Table,
    found: Assignment,
    holds_lists: Callable[[LabelColumn], bool],
    cells: Callable[[Table, list[int]], Texts] | None = None,
    *,
    are_labels_texts: bool = False,
) -> Examples:
    """Set aside, with a warning, the rows that cannot be used.

    In a column that `holds_lists`, an empty cell means that no label applies. Where labels are
    texts, `NA` is a text like any other.
    """
    text_indices = found.under(TEXT_SETTING)
    read_texts = cells or text_cells
    texts = read_texts(table, text_indices)
    labels = [_label_column(table, index) for index in found.under(LABEL_SETTING)]

    rows = RowFilter(table)
    rows.skip("no text", np.flatnonzero(lacks_text(texts)))
    if len(labels) > 1:
        _skip_missing_multi_hot(rows, labels)
    elif labels:
        _skip_missing_labels(rows, labels[0], holds_lists, are_labels_texts)
    rows.require_some()
    if rows.skipped:
        texts = tuple(column.filter(rows.usable) for column in texts)
        labels = [_filtered(column, rows.usable) for column in labels]
    names = tuple(map(table.name_of, text_indices))
    usable = np.flatnonzero(rows.usable)
    return Examples(table, usable, names, texts, tuple(labels), rows.skipped, unused=found.unused)


def _skip_missing_multi_hot(rows: RowFilter, labels: list[LabelColumn]) -> None:
    """Skip the rows that lack a value in several columns of 0 and 1."""
    unscored = [_rows_with(column, ["-1", "-1.0"]) for column in labels]
    rows.skip("-1 for every label", np.flatnonzero(np.all(unscored, axis=0)))
    missing = [_rows_with(column, ["", None, *placeholders(rows.table)]) for column in labels]
    rows.skip("no label", np.flatnonzero(np.any(missing, axis=0)))


def _skip_missing_labels(
    rows: RowFilter,
    column: LabelColumn,
    holds_lists: Callable[[LabelColumn], bool],
    are_labels_texts: bool,
) -> None:
    """Skip the rows whose one label cell is empty, or holds a placeholder such as NA."""
    missing: list[Any] = []
    advice = ""
    if not are_labels_texts or rows.table.reading.missing_labels == "keep":
        usable = _filtered(column, rows.usable)
        missing += missing_spellings(rows.table, usable.name, usable.values, usable.codes)
    if missing:
        advice = f" To take {listing(missing)} as a label, set {option('missing_labels', 'keep')}."
    labelled = _filtered(column, rows.usable & ~_rows_with(column, missing))
    if not holds_lists(labelled):
        missing += ["", None, ()]
    rows.skip("no label", np.flatnonzero(_rows_with(column, missing)), advice)


def text_cells(table: Table, columns: list[int]) -> Texts:
    """Return the columns as text, or a lone column of token ids as lists of numbers."""
    if len(columns) == 1 and holds_ids(table, columns[0]):
        return (id_cells(table, columns[0]),)
    return tuple(map(table.strings, columns))


def text_numbers(columns: Texts) -> np.ndarray:
    """Return [rows, columns] numbers, which equal texts share whatever their column."""
    cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
    numbers = np.concatenate([each.indices.to_numpy() for each in cells.dictionary_encode().chunks])
    return numbers.reshape(len(columns), -1).T.astype(np.int32)


def objects(values: list[Any]) -> np.ndarray:
    """Return an array with one entry for each value, even if the values are sequences."""
    return np.fromiter(values, object, len(values))


def lacks_text(texts: Texts) -> np.ndarray:
    """Return, for each row, whether its text or either half of its pair is blank."""
    if is_list(texts[0]):
        return pc.list_value_length(texts[0]).to_numpy() == 0
    blanks = (pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)) for column in texts)
    return np.any([blank.to_numpy() for blank in blanks], axis=0)


def _label_column(table: Table, index: int) -> LabelColumn:
    column = table.columns[index]
    name = table.name_of(index)
    if holds_spans(table, index):
        raise TfbertError(
            f"column {name!r} of {table.source} holds spans of text. Use "
            f"{option('task', 'tagging')}, or choose another column with {option('label')}."
        )
    if is_list(column):
        values, codes = _encode_lists(column)
    else:
        coded = pc.utf8_trim_whitespace(table.strings(index)).combine_chunks().dictionary_encode()
        values = coded.dictionary.to_pylist()
        codes = coded.indices.to_numpy()
        values = _without_printed_brackets(table, values)
    return LabelColumn(name, values, codes, name in table.annotations, table.reading.thousands)


def _without_printed_brackets(table: Table, values: list[str]) -> list[Any]:
    """Return lists if all labels are written like `['bug']`, as pandas saves a list of one."""
    reading = table.reading
    if reading.repair_labels == "off" or values[0] in reading.model_labels:
        return values
    lists = []
    for value in values:
        items = printed_list(value)
        if not items or len(items) > 1:
            return values
        lists.append(tuple(items))
    return lists


def _encode_lists(column: pa.ChunkedArray) -> tuple[list[Any], np.ndarray]:
    """Return a column's distinct lists, as tuples of text, and each row's index into those."""
    code_of: dict[Any, int] = {}
    codes = np.empty(len(column), np.int32)
    cells = (cell for chunk in column.chunks for cell in chunk.to_pylist())
    for row, cell in enumerate(cells):
        value = None if cell is None else tuple(str(item) for item in cell if item is not None)
        codes[row] = code_of.setdefault(value, len(code_of))
    return list(code_of), codes


def _rows_with(column: LabelColumn, values: list[Any]) -> np.ndarray:
    """Return, for each row, whether its label is one of `values`."""
    matches = np.array([value in values for value in column.values])
    return matches[column.codes]


def _filtered(column: LabelColumn, keep: np.ndarray) -> LabelColumn:
    """Return the rows to `keep`, without the values that only other rows have."""
    if keep.all():
        return column
    codes = column.codes[keep]
    is_used = np.bincount(codes, minlength=len(column.values)) > 0
    values = [column.values[code] for code in np.flatnonzero(is_used)]
    new_codes = np.cumsum(is_used, dtype=np.int32) - 1
    return replace(column, values=values, codes=new_codes[codes])
