"""The usable rows of a table: texts, and labels as the user wrote them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._console import say, warn
from tfbert._data.columns import label_columns, text_columns
from tfbert._data.table import Table, is_list
from tfbert._errors import TfbertError, listing

Texts = tuple[pa.ChunkedArray, ...]  # one column, or two for pairs


@dataclass(frozen=True)
class LabelColumn:
    """Each distinct value is held once, so that work on labels does not grow with the rows."""

    name: str
    values: list[Any]  # text, or a tuple of texts where the column holds lists
    codes: np.ndarray  # each example's index into `values`


@dataclass(frozen=True)
class Examples:
    table: Table
    rows: np.ndarray  # each example's row in the table
    text_names: tuple[str, ...]
    texts: Texts
    labels: tuple[LabelColumn, ...]

    def __len__(self) -> int:
        return len(self.rows)

    def error(self, column: LabelColumn, code: int, problem: str) -> TfbertError:
        """An error about a label, at the first place where it stands."""
        row = self.rows[np.argmax(column.codes == code)]
        return TfbertError(f"{self.table.source}, {self.table.where([row])}: {problem}")


def select_examples(
    table: Table,
    text: tuple[str, ...],
    label: tuple[str, ...],
    holds_lists: Callable[[LabelColumn], bool],
) -> Examples:
    """Choose the columns, and set aside, with a warning, the rows that cannot be used.

    In a column that `holds_lists`, an empty cell means that no label applies.
    """
    text_at = text_columns(table, text, label)
    label_at = label_columns(table, label, text_at)
    texts = tuple(table.strings(index) for index in text_at)
    labels = [_label_column(table, index) for index in label_at]

    unusable = {"no text": np.any([is_blank(column) for column in texts], axis=0)}
    missing = np.array([_holds(column, "", None) for column in labels])
    if len(labels) > 1:
        unusable["-1 for every label"] = np.all([_holds(c, "-1", "-1.0") for c in labels], axis=0)
    if len(labels) > 1 or not holds_lists(labels[0]):
        unusable["no label"] = missing.any(axis=0)
    usable = np.ones(len(table), bool)
    for reason, rows in unusable.items():
        if (skipped := np.flatnonzero(rows & usable)).size:
            warn(f"{table.source}: skipped {len(skipped):,} with {reason}: {table.where(skipped)}.")
        usable &= ~rows
    if not usable.any():
        raise TfbertError(
            f"no row of {table.source} has text and a label. Check --text and --label."
        )
    if not usable.all():
        texts = tuple(column.filter(usable) for column in texts)
        labels = [_filtered(column, usable) for column in labels]
    names = tuple(map(table.name_of, text_at))
    return Examples(table, np.flatnonzero(usable), names, texts, tuple(labels))


def describe(topic: str, examples: Examples) -> None:
    rows = f"{len(examples):,} rows of {examples.table.source} ({examples.table.how})"
    labels = listing(column.name for column in examples.labels)
    say(topic, f"{rows}; text: {listing(examples.text_names)}; label: {labels}")


def is_blank(column: pa.ChunkedArray) -> np.ndarray:
    return pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)).to_numpy()


def _label_column(table: Table, index: int) -> LabelColumn:
    column = table.columns[index]
    if is_list(column):
        seen: dict[Any, int] = {}
        cells = (cell for chunk in column.chunks for cell in chunk.to_pylist())
        lists = (None if c is None else tuple(str(v) for v in c if v is not None) for c in cells)
        codes = np.fromiter((seen.setdefault(cell, len(seen)) for cell in lists), np.int32)
        return LabelColumn(table.name_of(index), list(seen), codes)
    coded = pc.utf8_trim_whitespace(table.strings(index)).combine_chunks().dictionary_encode()
    return LabelColumn(table.name_of(index), coded.dictionary.to_pylist(), coded.indices.to_numpy())


def _holds(column: LabelColumn, *values: str | None) -> np.ndarray:
    return np.array([value in values for value in column.values])[column.codes]


def _filtered(column: LabelColumn, keep: np.ndarray) -> LabelColumn:
    used, codes = np.unique(column.codes[keep], return_inverse=True)
    return LabelColumn(column.name, [column.values[code] for code in used], codes)
