"""The usable rows of a table: texts, and labels as the user wrote them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, listing
from tfbert._data.columns.choice import label_columns, text_columns
from tfbert._data.columns.layouts.spans import holds_spans
from tfbert._data.columns.missing_labels import missing_flags, missing_spellings
from tfbert._data.columns.token_ids import are_ids, holds_ids, id_cells
from tfbert._data.readers.table import Table, is_list

Texts = tuple[pa.ChunkedArray, ...]  # one column of texts, words or token ids, or two of texts


@dataclass(frozen=True)
class LabelColumn:
    """Each distinct value is held once, so that work on labels does not grow with the rows."""

    name: str
    values: list[Any]  # text, or a tuple of texts where the column holds lists
    codes: np.ndarray  # each example's index into `values`
    is_annotation: bool = False  # whether the file's format says that these are labels
    thousands: str = "auto"  # the setting of that name

    @property
    def holds_single_choices(self) -> bool:
        """Annotation tools write a list even where each text gets exactly one class."""
        lists = [value for value in self.values if value is not None]
        return self.is_annotation and all(type(v) is tuple and len(v) == 1 for v in lists)


@dataclass(frozen=True)
class Examples:
    table: Table
    rows: np.ndarray  # each example's row in the table
    text_names: tuple[str, ...]
    texts: Texts
    labels: tuple[LabelColumn, ...]
    skipped: dict[str, np.ndarray]  # the table's other rows, by why

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        rows = f"{len(self):,} rows of {self.table.source} ({self.table.how})"
        kind = "token ids" if are_ids(self.texts[0]) else "text"
        labels = listing(column.name for column in self.labels)
        return f"{rows}; {kind}: {listing(self.text_names)}; label: {labels or 'none'}"

    def where(self, example: int) -> str:
        return self.table.at(self.rows[example])

    def error(self, column: LabelColumn, code: int, problem: str) -> TfbertError:
        """An error about a label, at the first place where it stands."""
        return TfbertError(f"{self.where(int(np.argmax(column.codes == code)))}: {problem}")

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names that the source gives to the numbers in its one label column."""
        return self.table.class_names.get(self.labels[0].name, ()) if len(self.labels) == 1 else ()

    def with_class_names(self) -> "Examples":
        column, names = self.labels[0], {str(i): name for i, name in enumerate(self.class_names)}
        values = [
            tuple(names.get(v, v) for v in value)
            if type(value) is tuple
            else names.get(value, value)
            for value in column.values
        ]
        return replace(self, labels=(replace(column, values=values),))


def select_examples(
    table: Table,
    text: tuple[str, ...],
    label: tuple[str, ...] | None,
    holds_lists: Callable[[LabelColumn], bool],
    cells: Callable[[Table, list[int]], Texts] | None = None,
    *,
    are_labels_texts: bool = False,
) -> Examples:
    """Choose the columns, and set aside, with a warning, the rows that cannot be used.

    In a column that `holds_lists`, an empty cell means that no label applies. A `label` of None
    asks for no labels. Where labels are texts, `NA` is a text like any other.
    """
    text_at = text_columns(table, text, label or ())
    label_at = [] if label is None else label_columns(table, label, text_at)
    texts, usable, skipped = (cells or text_cells)(table, text_at), np.ones(len(table), bool), {}
    labels = [_label_column(table, index) for index in label_at]

    def skip(reason: str, rows: np.ndarray, advice: str = "") -> None:
        rows = rows[usable[rows]]
        if rows.size:
            where = table.where(rows)
            warn(f"{table.source}: skipped {len(rows):,} with {reason}: {where}.{advice}")
            skipped[reason] = rows
            usable[rows] = False

    for reason, rows in table.faults.items():
        skip(reason, rows)
    skip("no text", np.flatnonzero(lacks_text(texts)))
    if len(labels) > 1:
        unscored = np.all([_holds(column, "-1", "-1.0") for column in labels], axis=0)
        skip("-1 for every label", np.flatnonzero(unscored))
        missing = [_holds(column, "", None, *missing_flags(table)) for column in labels]
        skip("no label", np.flatnonzero(np.any(missing, axis=0)))
    elif labels:
        column = _filtered(labels[0], usable)
        gaps: list[Any] = []
        if not are_labels_texts or table.reading.missing_labels == "keep":
            gaps += missing_spellings(table, column.name, column.values, column.codes)
        advice = f" To take {listing(gaps)} as a label, set --missing-labels keep." if gaps else ""
        if not holds_lists(_filtered(labels[0], usable & ~_holds(labels[0], *gaps))):
            gaps += ["", None, ()]
        skip("no label", np.flatnonzero(_holds(labels[0], *gaps)), advice)
    if not usable.any():
        raise TfbertError(
            f"no row of {table.source} has text and a label. Check --text and --label."
        )
    if skipped:
        texts = tuple(column.filter(usable) for column in texts)
        labels = [_filtered(column, usable) for column in labels]
    names = tuple(map(table.name_of, text_at))
    return Examples(table, np.flatnonzero(usable), names, texts, tuple(labels), skipped)


def text_cells(table: Table, columns: list[int]) -> Texts:
    if len(columns) == 1 and holds_ids(table, columns[0]):
        return (id_cells(table, columns[0]),)
    return tuple(map(table.strings, columns))


def objects(values: list[Any]) -> np.ndarray:
    """An array with one entry for each value, though those be sequences."""
    return np.fromiter(values, object, len(values))


def lacks_text(texts: Texts) -> np.ndarray:
    if is_list(texts[0]):
        return pc.list_value_length(texts[0]).to_numpy() == 0
    blanks = (pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)) for column in texts)
    return np.any([blank.to_numpy() for blank in blanks], axis=0)


def _label_column(table: Table, index: int) -> LabelColumn:
    column = table.columns[index]
    name = table.name_of(index)
    if holds_spans(table, index):
        raise TfbertError(
            f"column {name!r} of {table.source} holds spans of text. Use --task tagging, or "
            "choose another column with --label."
        )
    if is_list(column):
        seen: dict[Any, int] = {}
        cells = (cell for chunk in column.chunks for cell in chunk.to_pylist())
        lists = (None if c is None else tuple(str(v) for v in c if v is not None) for c in cells)
        codes = np.fromiter((seen.setdefault(cell, len(seen)) for cell in lists), np.int32)
        values = list(seen)
    else:
        coded = pc.utf8_trim_whitespace(table.strings(index)).combine_chunks().dictionary_encode()
        values = coded.dictionary.to_pylist()
        codes = coded.indices.to_numpy()
    return LabelColumn(name, values, codes, name in table.annotations, table.reading.thousands)


def _holds(column: LabelColumn, *values: object) -> np.ndarray:
    return np.array([value in values for value in column.values])[column.codes]


def _filtered(column: LabelColumn, keep: np.ndarray) -> LabelColumn:
    if keep.all():
        return column
    is_used = np.bincount(codes := column.codes[keep], minlength=len(column.values)) > 0
    values = [column.values[code] for code in np.flatnonzero(is_used)]
    return replace(column, values=values, codes=(np.cumsum(is_used, dtype=np.int32) - 1)[codes])
