"""Signs that data will train a poor model, or give a score that flatters it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.errors import listing
from tfbert._base.options import option
from tfbert._contracts.labels import Labels
from tfbert._data.columns.examples import Examples, Texts
from tfbert._data.readers.table import LISTS, TEXT, is_list

_RARE = 0.1  # of an even share of the rows


def data_warnings(labels: Labels, train: Examples, targets: np.ndarray) -> Iterator[str]:
    if labels.has_one_right_target:
        yield from _conflicting_labels(train, text_codes([train.texts]), targets)
    yield from _rare_labels(labels.counts(targets), len(targets))
    yield from labels.warnings(targets)


def shared_texts(
    train: Examples, scored: Examples | None, held_out: np.ndarray | None = None
) -> Iterator[str]:
    """`held_out` are the examples of `train` that are scored, where there is no `scored`."""
    # Token ids cannot be compared with texts.
    if scored and is_list(scored.texts[0]) == is_list(train.texts[0]):
        codes = text_codes([train.texts[:2], scored.texts[:2]])
        is_shared = np.isin(codes[len(train) :], codes[: len(train)])
        yield from _shared_texts(scored, np.arange(len(scored)), is_shared)
    elif held_out is not None:
        codes = text_codes([train.texts])
        is_shared = np.isin(codes[held_out], np.delete(codes, held_out))
        yield from _shared_texts(train, held_out, is_shared)


def _conflicting_labels(train: Examples, codes: np.ndarray, targets: np.ndarray) -> Iterator[str]:
    examples = np.arange(len(codes))
    first_of_code = np.zeros(codes.max() + 1, np.int64)
    first_of_code[codes[::-1]] = examples[::-1]  # of several writes to one place, the last stays
    first_copies = first_of_code[codes]
    repeats = np.flatnonzero(first_copies != examples)
    differs = targets[repeats] != targets[first_copies[repeats]]
    conflicts = repeats[differs.any(axis=1) if differs.ndim > 1 else differs]
    if conflicts.size:
        rows = train.rows[[first_copies[conflicts[0]], conflicts[0]]]
        yield (
            f"{_texts_are(len(np.unique(codes[conflicts])))} in {train.table.source} more than "
            f"once, with different labels, as in {train.table.where(rows)}."
        )


def _shared_texts(examples: Examples, scored: np.ndarray, is_shared: np.ndarray) -> Iterator[str]:
    shared = scored[is_shared]
    if shared.size:
        yield (
            f"{_texts_are(len(shared))} among both the {len(scored):,} scored rows and the "
            f"training rows, which flatters the scores: "
            f"{examples.table.where(examples.rows[shared])} of {examples.table.source}."
        )


def _rare_labels(counts: dict[str, int], rows: int) -> Iterator[str]:
    absent = [label for label, count in counts.items() if not count]
    if absent:
        yield f"no training row has these labels, so they cannot be learned: {listing(absent)}."
    rare = [(n, label) for label, n in counts.items() if 0 < n < _RARE * rows / len(counts)]
    if rare:
        yield (
            f"these labels are rare in the {rows:,} rows: "
            f"{listing(f'{label} ({count:,})' for count, label in sorted(rare))}. "
            f"{option('class_weights', 'balanced')} gives them more weight."
        )


def _texts_are(count: int) -> str:
    return "1 text is" if count == 1 else f"{count:,} texts are"


def text_codes(splits: list[Texts]) -> np.ndarray:
    """Return a number for each example of the splits, which copies of a text or a pair share.

    Case, and spaces at the ends, make no difference.
    """
    by_column = []
    for columns in zip(*splits, strict=True):
        cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
        if is_list(cells):
            cells = pc.binary_join(cells.cast(LISTS), pa.scalar(" ", TEXT))
        by_column.append(_codes(pc.utf8_trim_whitespace(pc.utf8_lower(cells))))
    codes = by_column[0]
    for column in by_column[1:]:
        codes = _codes(pa.chunked_array([codes * len(column) + column]))
    return codes


def _codes(cells: pa.ChunkedArray) -> np.ndarray:
    chunks = cells.dictionary_encode().chunks
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks]).astype(np.int64)
