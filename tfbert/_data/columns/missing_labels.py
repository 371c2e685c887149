"""Cells such as NA, - and #N/A, which stand where a label is missing unless they are a class."""

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._data.readers.header import NUMBER
from tfbert._data.readers.table import Table

_NOT_A_NUMBER = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N")
_EXCEL_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!")
_PLACEHOLDERS = (*_NOT_A_NUMBER, *_EXCEL_ERRORS, "<NA>", "-", "--", "\u2013", "\u2014", "?")
_MOST_MISSING = 0.25  # of the rows. A commoner one may be a class, as NA is among relations.


def missing_spellings(
    table: Table, name: str, values: list[object], codes: np.ndarray
) -> list[str]:
    """Return those of a column's distinct `values` that mean "no label". `codes` index them."""
    choice = table.reading.missing_labels
    spellings = placeholders(table)
    texts = [value for value in values if isinstance(value, str) and value]
    found = [text for text in texts if text in spellings]
    others = [text for text in texts if text not in spellings]
    are_numbers = len(others) > 1 and all(map(NUMBER.fullmatch, others))
    if choice == "keep":
        return found if are_numbers else []
    known = table.reading.model_labels
    if choice == "skip" or known:
        return [text for text in found if text not in known]
    if are_numbers:
        return found
    counts = dict(zip(values, np.bincount(codes, minlength=len(values)), strict=True))
    has_signs = any(not any(map(str.isalnum, text)) for text in others)  # such as + beside -

    def is_class(text: str) -> bool:
        if text in _EXCEL_ERRORS:
            return False
        is_sign = has_signs and text not in _NOT_A_NUMBER
        return is_sign or len(others) < 2 or counts[text] > _MOST_MISSING * len(codes)

    classes = list(filter(is_class, found))
    if classes and not has_signs and choice == "auto":
        rows = sum(counts[text] for text in classes)
        raise TfbertError(
            f"{listing(map(repr, classes))} fills {rows:,} of {len(codes):,} rows in column "
            f"{name!r} of {table.source}. Set {option('missing_labels', 'skip')} if it means that "
            f"there is no label, or {option('missing_labels', 'keep')} if it is a class."
        )
    return [text for text in found if text not in classes]


def placeholders(table: Table) -> tuple[str, ...]:
    """Return the spellings that may mean "no label". In a column of numbers, they always do."""
    return _NOT_A_NUMBER if table.reading.missing_labels == "keep" else _PLACEHOLDERS
