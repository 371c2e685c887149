"""A column of ready token ids, in place of text."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, clip
from tfbert._base.options import option
from tfbert._data.readers.header import TOKEN_IDS_NAME
from tfbert._data.readers.table import LISTS, Table, is_list

IGNORED = -100  # PyTorch's value for a label that the loss leaves out
IDS = pa.list_(pa.int32())
_WRITTEN_LIST = r"^\s*\[\s*\d+([\s,]+\d+)+\s*\]\s*$"


class _Unpadded(NamedTuple):
    """Where each row lies in a flat array of ids, without its padding."""

    starts: np.ndarray
    sizes: np.ndarray
    has_special_tokens: np.ndarray


def holds_ids(table: Table, index: int) -> bool:
    """Return whether a column of a table, as it was read, holds token ids."""
    if is_list(table.columns[index]) or TOKEN_IDS_NAME.fullmatch(table.names[index].casefold()):
        return True
    are_lists = pc.match_substring_regex(table.strings(index)[:100], _WRITTEN_LIST)
    return bool(pc.all(are_lists).as_py())


def are_ids(column: pa.ChunkedArray) -> bool:
    return column.type == IDS


def id_cells(table: Table, index: int, are_labels: bool = False) -> pa.ChunkedArray:
    """Return a column of ids, from lists or from text such as `[101, 2023]` and `101 2023`."""
    pattern = r"^\d{1,9}$"
    if are_labels:
        pattern += f"|^{IGNORED}$"
    if is_list(table.columns[index]):
        text_lists = table.cast(index, LISTS).chunks
    else:
        text_lists = map(_split_written_lists, table.strings(index).chunks)
    chunks = []
    first_row = 0
    for chunk in text_lists:
        sizes = _sizes(chunk)
        items = pc.fill_null(chunk.flatten(), "null")
        is_id = pc.match_substring_regex(items, pattern).to_numpy(zero_copy_only=False)
        if not is_id.all():
            position = int(is_id.argmin())
            row = first_row + _row_of(position, sizes)
            setting = "label" if are_labels else "text"
            raise TfbertError(
                f"{table.at(row)}: {clip(items[position].as_py())!r} in column "
                f"{table.names[index]!r} is not a token id. Choose a column of texts or of ids "
                f"with {option(setting)}."
            )
        offsets = np.append(0, np.cumsum(sizes)).astype(np.int32)
        chunks.append(pa.ListArray.from_arrays(offsets, items.cast(pa.int32())))
        first_row += len(chunk)
    return pa.chunked_array(chunks, IDS)


def check_ids(tokenizer: Tokenizer, column: pa.ChunkedArray, where: Callable[[int], str]) -> int:
    """Refuse ids outside the vocabulary, and return how many rows lack the special tokens."""
    vocabulary_size = max(tokenizer.get_vocab().values()) + 1
    first_row = 0
    bare_rows = 0
    for chunk in column.chunks:
        ids = chunk.flatten().to_numpy()
        sizes = _sizes(chunk)
        if ids.size and ids.max() >= vocabulary_size:
            position = int(np.argmax(ids >= vocabulary_size))
            row = first_row + _row_of(position, sizes)
            raise TfbertError(
                f"{where(row)}: the token id {ids[position]} lies outside the model's vocabulary "
                f"of {vocabulary_size:,}. Make the ids with this model's tokenizer, or give the "
                "texts."
            )
        is_bare = ~_unpadded(tokenizer, ids, sizes).has_special_tokens & (sizes > 0)
        bare_rows += int(np.count_nonzero(is_bare))
        first_row += len(chunk)
    return bare_rows


def warn_of_bare_ids(source: str, count: int) -> None:
    if count:
        warn(
            f"{count:,} rows of ids in {source} lack the model's start token or end token, so "
            "those are added. Check that they were made with this model's tokenizer."
        )


def as_tokens(tokenizer: Tokenizer, column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' ids end to end, unpadded, truncated and with their special tokens.

    The second array has a row for each example: its length, the length of its first text, and
    whether it was truncated.
    """
    lists = column.combine_chunks()
    given = lists.flatten().to_numpy()
    *start_tokens, end_token = tokenizer.encode("").ids  # T5 has no start token
    rows = _unpadded(tokenizer, given, _sizes(lists))
    is_bare = ~rows.has_special_tokens
    full_lengths = np.where(is_bare, rows.sizes + len(start_tokens) + 1, rows.sizes)
    lengths = np.minimum(full_lengths, tokenizer.truncation["max_length"])
    is_truncated = full_lengths > lengths
    ends = np.cumsum(lengths)
    starts = ends - lengths
    positions = np.arange(lengths.sum()) - np.repeat(starts, lengths)  # within each row

    # A bare row is copied with a neighbour at each end, which its special tokens then replace.
    given_starts = np.where(is_bare, rows.starts - len(start_tokens), rows.starts)
    ids = np.append(given, 0)[np.repeat(given_starts, lengths) + positions].astype(np.int32)
    if start_tokens:
        ids[starts] = start_tokens[0]
    ids[ends[is_bare | is_truncated] - 1] = end_token

    first_lengths = lengths
    if any(tokenizer.encode("a", "b").type_ids):  # a pair's second text follows the first end token
        text_ends = np.where(ids == end_token, positions + 1, lengths.max())
        first_lengths = np.minimum(np.minimum.reduceat(text_ends, starts), lengths)
    return ids, np.stack([lengths, first_lengths, is_truncated], axis=1).astype(np.int32)


def _split_written_lists(cells: pa.Array) -> pa.Array:
    items = pc.utf8_trim(cells, "[]() \t\r\n")
    items = pc.if_else(pc.equal(items, ""), None, items)
    return pc.split_pattern_regex(items, r"[\s,]+")


def _row_of(position: int, sizes: np.ndarray) -> int:
    """Return the row that holds a position of the flattened lists."""
    return int(np.searchsorted(np.cumsum(sizes), position, "right"))


def _sizes(lists: pa.Array) -> np.ndarray:
    return pc.fill_null(pc.list_value_length(lists), 0).to_numpy().astype(np.int64)


def _unpadded(tokenizer: Tokenizer, ids: np.ndarray, sizes: np.ndarray) -> _Unpadded:
    pad_tokens = (tokenizer.token_to_id(name) for name in ("[PAD]", "<pad>"))
    padding = [IGNORED, *(token for token in pad_tokens if token is not None)]
    padded_ends = np.cumsum(sizes)
    padded_starts = padded_ends - sizes

    # The appended positions stand in where no real token follows a row's start or precedes its end.
    real = np.append(np.flatnonzero(~np.isin(ids, padding)), len(ids))
    starts = np.minimum(real[np.searchsorted(real, padded_starts)], padded_ends)
    # Keras pads with 0 whatever the model, and no text of any family ends in that id.
    real = np.append(-1, np.flatnonzero(~np.isin(ids, [0, *padding])))
    ends = real[np.searchsorted(real, padded_ends) - 1] + 1
    sizes = np.maximum(ends - starts, 0)

    # A row is judged by its start token, or by its end token if the model has no other.
    special_tokens = tokenizer.encode("").ids
    judged = starts if len(special_tokens) > 1 else starts + sizes - 1
    has_special_tokens = (np.append(ids, -1)[judged] == special_tokens[0]) & (sizes > 0)
    return _Unpadded(starts, sizes, has_special_tokens)
