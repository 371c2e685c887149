"""Text tokenized once, on all cores, into flat arrays that are cached and memory-mapped."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Encoding, Tokenizer

from tfbert._base.cache import NoCache, cache_root, cached, warn_of_no_cache
from tfbert._base.console import progress
from tfbert._data.batching.distinct_words import WordTokenizer, can_tokenize_by_word
from tfbert._data.batching.huge_texts import HUGE_CHARACTERS, Shortener
from tfbert._data.columns.examples import Texts
from tfbert._data.columns.token_ids import as_tokens
from tfbert._data.readers.table import is_list

_CHUNK_ROWS = 8192
_CHUNKS_TOGETHER = 4
_CHUNK_BYTES = 1 << 21  # an Encoding weighs about 100 bytes a token


@dataclass(frozen=True)
class Tokens:
    """Example `i` is `ids[starts[i]:][:lengths[i]]`."""

    ids: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    first_lengths: np.ndarray  # how many of its tokens are in segment 0
    truncated: np.ndarray
    window: int = 0  # if set, a longer example is several windows of this many tokens, or fewer
    words: np.ndarray | None = None  # for tagging, like `ids`: whether a token begins a word
    # A row for each of `ids`, whose first columns are the token's offsets in its text.
    offset_mapping: np.ndarray | None = None
    parts: np.ndarray | None = None  # [examples, texts]: the lengths of texts that are read apart

    @classmethod
    def end_to_end(cls, ids: np.ndarray, lengths: np.ndarray) -> "Tokens":
        starts = np.cumsum(lengths, dtype=np.int64) - lengths
        return cls(ids, starts, lengths, lengths, np.zeros(len(lengths), bool))

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, rows: np.ndarray) -> "Tokens":
        return replace(
            self,
            starts=self.starts[rows],
            lengths=self.lengths[rows],
            first_lengths=self.first_lengths[rows],
            truncated=self.truncated[rows],
            parts=None if self.parts is None else self.parts[rows],
        )

    def of(self, row: int) -> np.ndarray:
        return self.ids[self.starts[row] :][: self.lengths[row]]

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that repeat no earlier one, and each row's place among those."""
        first_rows: dict[tuple[bytes, int, bytes], int] = {}
        per_token = self.offset_mapping if self.words is None else self.words
        originals = np.empty(len(self), np.int64)
        for row, (start, length) in enumerate(zip(self.starts, self.lengths, strict=True)):
            span = slice(start, start + length)
            extra = b"" if per_token is None else per_token[span].tobytes()
            content = (self.ids[span].tobytes(), int(self.first_lengths[row]), extra)
            originals[row] = first_rows.setdefault(content, row)
        return np.unique(originals, return_inverse=True)


def tokenize(tokenizer: Tokenizer, texts: Texts, end_tokens: int | None = None) -> Tokens:
    """Tokenize in memory. The tokenizer's own truncation setting applies.

    With `end_tokens`, a huge text may lose its middle, beyond so many tokens from each end.
    """
    ids, facts = zip(*_pieces(tokenizer, texts, end_tokens), strict=True)
    return _assemble(np.concatenate(ids), np.concatenate(facts))


def tokenize_cached(tokenizer: Tokenizer, texts: Texts, end_tokens: int | None = None) -> Tokens:
    """As `tokenize`, but the ids stay on disk, where the next run finds them."""

    def write(folder: Path) -> None:
        done = 0
        total = len(texts[0])
        with (
            (folder / "ids").open("wb") as ids_file,
            (folder / "facts").open("wb") as facts_file,
            progress("Tokenizing", total) as update,
        ):
            for ids, facts in _pieces(tokenizer, texts, end_tokens):
                ids_file.write(ids.data)
                facts_file.write(facts.data)
                done += len(facts)
                update(done, "texts")

    key = f"tokens-{_digest(tokenizer, texts)}"
    if end_tokens:
        key += f"-ends-{end_tokens}"
    try:
        folder = cached(key, write)
    except NoCache:
        warn_of_no_cache(cache_root(), "TFBERT_CACHE")
        return tokenize(tokenizer, texts, end_tokens)
    ids = np.asarray(np.memmap(folder / "ids", np.int32, mode="r"))
    return _assemble(ids, np.fromfile(folder / "facts", np.int32).reshape(-1, 3))


def chunks(texts: Texts, copies: int = 1) -> Iterator[Texts]:
    """Consecutive slices, small in rows and in bytes, even with so many copies of each text."""
    most_rows = max(1, _CHUNK_ROWS // copies)
    size = pc.list_value_length if is_list(texts[0]) else pc.binary_length
    ends = np.cumsum(sum(size(column).to_numpy() for column in texts), dtype=np.int64)
    start = 0
    while start < len(ends):
        budget = _CHUNK_BYTES // copies + (ends[start - 1] if start else 0)
        stop = int(np.clip(np.searchsorted(ends, budget), start + 1, start + most_rows))
        yield tuple(column[start:stop] for column in texts)
        start = stop


def _pieces(
    tokenizer: Tokenizer, texts: Texts, end_tokens: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    shortener = Shortener(tokenizer, end_tokens)

    def encode(chunk: Texts) -> list[Encoding]:
        columns = shortener.shortened([column.to_pylist() for column in chunk])
        return tokenizer.encode_batch_fast(
            columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        )

    if is_list(texts[0]):
        yield from (as_tokens(tokenizer, column) for (column,) in chunks(texts))
        return
    parts = list(chunks(texts))
    if len(parts) == 1:
        yield _unpack(encode(texts), len(texts) == 2)
        return
    is_plain = len(texts) == 1 and pc.max(pc.binary_length(texts[0])).as_py() <= HUGE_CHARACTERS
    if is_plain and can_tokenize_by_word(tokenizer):
        yield from _by_distinct_words(tokenizer, texts[0], parts)
        return
    # The tokenizer frees the GIL, so one chunk is unpacked while the next is encoded.
    with ThreadPoolExecutor(1) as pool:
        previous = None
        for chunk in parts:
            current = pool.submit(encode, chunk)
            if previous:
                yield _unpack(previous.result(), len(texts) == 2)
            previous = current
        if previous:
            yield _unpack(previous.result(), len(texts) == 2)


def _by_distinct_words(
    tokenizer: Tokenizer, column: pa.ChunkedArray, parts: list[Texts]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The more texts go together, the more of their words repeat."""
    edges = np.cumsum([0, *(len(texts) for (texts,) in parts)])[::_CHUNKS_TOGETHER]
    groups = [column[start:stop] for start, stop in pairwise([*edges, len(column)]) if stop > start]
    with ThreadPoolExecutor(2) as pool:
        for ids, lengths, truncated in pool.map(WordTokenizer(tokenizer), groups):
            yield ids, np.stack([lengths, lengths, truncated], axis=1).astype(np.int32)


def _unpack(encodings: list[Encoding], pairs: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids end to end, and per example its length, first length and truncation."""
    ids = [encoding.ids for encoding in encodings]
    facts = np.empty((len(ids), 3), np.int32)
    facts[:, 0] = facts[:, 1] = [len(row) for row in ids]
    if pairs:
        facts[:, 1] = [encoding.type_ids.count(0) for encoding in encodings]
    facts[:, 2] = [bool(encoding.overflowing) for encoding in encodings]
    return np.fromiter(chain.from_iterable(ids), np.int32, int(facts[:, 0].sum())), facts


def _assemble(ids: np.ndarray, facts: np.ndarray) -> Tokens:
    lengths = np.ascontiguousarray(facts[:, 0])
    firsts = facts[:, 1].copy()
    truncated = facts[:, 2].astype(bool)
    return replace(Tokens.end_to_end(ids, lengths), first_lengths=firsts, truncated=truncated)


def _digest(tokenizer: Tokenizer, texts: Texts) -> str:
    """A hash of the tokenizer, with its truncation, and of the texts however they are chunked."""
    digest = hashlib.sha256(f"{len(texts)} {tokenizer.to_str()}".encode())
    digest_texts(digest, texts)
    return digest.hexdigest()[:32]


def digest_texts(digest: Any, texts: Texts) -> None:
    for column in texts:
        digest.update(pc.binary_length(column).to_numpy().astype(np.int64).tobytes())
        for chunk in column.chunks:
            if len(chunk):
                _, offsets, data = chunk.buffers()
                ends = np.frombuffer(offsets, np.int64)[[chunk.offset, chunk.offset + len(chunk)]]
                digest.update(memoryview(data or b"")[ends[0] : ends[1]])
