"""Cells such as NA, - and #N/A, which stand where a label is missing unless they are a class."""

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._data.readers.header import NUMBER
from tfbert._data.readers.table import Table

_NOT_A_NUMBER = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N")
_SPREADSHEET_ERRORS = (
    "#N/A",
    "#DIV/0!",
    "#VALUE!",
    "#REF!",
    "#NAME?",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
)
_PLACEHOLDERS = (*_NOT_A_NUMBER, "<NA>", "-", "--", "\u2013", "\u2014", "?")
_MOST_MISSING = 0.25  # of the rows. A commoner one may be a class, as NA is among relations.


def missing_spellings(
    table: Table, name: str, values: list[object], codes: np.ndarray
) -> list[str]:
    """Return those of a column's distinct `values` that mean "no label". `codes` index them."""
    choice = table.reading.missing_labels
    texts = [value for value in values if isinstance(value, str) and value]
    placeholders = _NOT_A_NUMBER if choice == "keep" else (*_PLACEHOLDERS, *_SPREADSHEET_ERRORS)
    found = [text for text in texts if text in placeholders]
    others = [text for text in texts if text not in placeholders]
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
        if text in _SPREADSHEET_ERRORS:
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


def missing_flags(table: Table) -> tuple[str, ...]:
    """Return the spellings of "no label" in a column of 0 and 1."""
    if table.reading.missing_labels == "keep":
        return _NOT_A_NUMBER
    return (*_PLACEHOLDERS, *_SPREADSHEET_ERRORS)
