"""A column of ready token ids, in place of text."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, clip
from tfbert._data.readers.header import TOKEN_IDS_NAME
from tfbert._data.readers.table import LISTS, Table, is_list

IGNORED = -100  # PyTorch's mark for a label that does not count
IDS = pa.list_(pa.int32())
_WRITTEN_LIST = r"^\s*\[\s*\d+([\s,]+\d+)+\s*\]\s*$"


def holds_ids(table: Table, index: int) -> bool:
    if is_list(table.columns[index]) or TOKEN_IDS_NAME.fullmatch(table.names[index].casefold()):
        return True
    return bool(pc.all(pc.match_substring_regex(table.strings(index)[:100], _WRITTEN_LIST)).as_py())


def are_ids(column: pa.ChunkedArray) -> bool:
    return column.type == IDS


def id_cells(table: Table, index: int, are_labels: bool = False) -> pa.ChunkedArray:
    """From lists, or from text such as `[101, 2023, 102]` and `101 2023 102`."""
    chunks, done, pattern = [], 0, r"^\d{1,9}$" + f"|^{IGNORED}$" * are_labels
    is_written = not is_list(table.columns[index])
    for chunk in (table.strings(index) if is_written else table.cast(index, LISTS)).chunks:
        if is_written:
            bare = pc.utf8_trim(chunk, "[]() \t\r\n")
            chunk = pc.split_pattern_regex(pc.if_else(pc.equal(bare, ""), None, bare), r"[\s,]+")
        sizes, cells = _sizes(chunk), pc.fill_null(chunk.flatten(), "null")
        is_id = pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)
        if not is_id.all():
            at = int(is_id.argmin())
            row = done + int(np.searchsorted(np.cumsum(sizes), at, "right"))
            raise TfbertError(
                f"{table.at(row)}: {clip(cells[at].as_py())!r} in column "
                f"{table.names[index]!r} is not a token id. Choose a column of texts or of ids "
                f"with {'--label' if are_labels else '--text'}."
            )
        offsets = np.append(0, np.cumsum(sizes)).astype(np.int32)
        chunks.append(pa.ListArray.from_arrays(offsets, cells.cast(pa.int32())))
        done += len(chunk)
    return pa.chunked_array(chunks, IDS)


def check_ids(tokenizer: Tokenizer, column: pa.ChunkedArray, where: Callable[[int], str]) -> int:
    """Return how many rows lack the start token, or for T5 the end token."""
    size, done, bare = max(tokenizer.get_vocab().values()) + 1, 0, 0
    for chunk in column.chunks:
        ids, sizes = chunk.flatten().to_numpy(), _sizes(chunk)
        if ids.size and ids.max() >= size:
            at = int(np.argmax(ids >= size))
            raise TfbertError(
                f"{where(done + int(np.searchsorted(np.cumsum(sizes), at, 'right')))}: the token "
                f"id {ids[at]} lies outside the model's vocabulary of {size:,}. Make the ids with "
                "this model's tokenizer, or give the texts."
            )
        bare += int(np.sum(~_unpadded(tokenizer, ids, sizes)[2] & (sizes > 0)))
        done += len(chunk)
    return bare


def warn_of_bare_ids(source: str, count: int) -> None:
    if count:
        warn(
            f"{count:,} rows of ids in {source} lack the model's start token or end token, so "
            "those are added. Check that they were made with this model's tokenizer."
        )


def as_tokens(tokenizer: Tokenizer, column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids end to end, and per example its length, first length and truncation."""
    lists = column.combine_chunks()
    given = lists.flatten().to_numpy()
    *start, end = tokenizer.encode("").ids  # T5 has no start token
    firsts, sizes, is_whole = _unpadded(tokenizer, given, _sizes(lists))
    wanted = sizes + (1 + len(start)) * ~is_whole
    lengths = np.minimum(wanted, tokenizer.truncation["max_length"])
    starts = np.cumsum(lengths) - lengths
    within = np.arange(lengths.sum()) - np.repeat(starts, lengths)
    firsts = firsts - len(start) * ~is_whole
    ids = np.append(given, 0)[np.repeat(firsts, lengths) + within].astype(np.int32)
    if start:
        ids[starts] = start[0]
    ids[(starts + lengths - 1)[~is_whole | (wanted > lengths)]] = end
    first_lengths = lengths
    if any(tokenizer.encode("a", "b").type_ids):  # a pair's second text follows the first end token
        ends = np.where(ids == end, within + 1, lengths.max())
        first_lengths = np.minimum(np.minimum.reduceat(ends, starts), lengths)
    return ids, np.stack([lengths, first_lengths, wanted > lengths], axis=1).astype(np.int32)


def _sizes(lists: pa.Array) -> np.ndarray:
    return pc.fill_null(pc.list_value_length(lists), 0).to_numpy().astype(np.int64)


def _unpadded(
    tokenizer: Tokenizer, ids: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's first place and size without its padding, and whether it has special tokens."""
    pads = [pad for name in ("[PAD]", "<pad>") if (pad := tokenizer.token_to_id(name)) is not None]
    pads, ends = [*pads, IGNORED], np.cumsum(sizes)
    real = np.append(np.flatnonzero(~np.isin(ids, pads)), len(ids))
    firsts = np.minimum(real[np.searchsorted(real, ends - sizes)], ends)
    # Keras pads with 0 whatever the model, and no text of any family ends in that id.
    real = np.append(-1, np.flatnonzero(~np.isin(ids, [0, *pads])))
    sizes = np.maximum(real[np.searchsorted(real, ends) - 1] + 1 - firsts, 0)
    specials = tokenizer.encode("").ids
    marked = firsts if len(specials) > 1 else firsts + sizes - 1
    return firsts, sizes, (np.append(ids, -1)[marked] == specials[0]) & (sizes > 0)
