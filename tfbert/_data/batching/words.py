"""Texts as words, for tagging."""

from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np
import pyarrow as pa
from tokenizers import Regex, Tokenizer, pre_tokenizers

from tfbert._data.batching.tokens import Tokens, chunks

Spans = list[tuple[int, int]]

# Scripts with no spaces between words. Each of their characters is taken as a word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[\p{{L}}\p{{M}}\p{{N}}_&&[^{UNSPACED}]]+"
_CLITIC = r"['\u2019](?i:s|re|ve|ll|d|m)\b"
_JOINT = rf"[-&]|\.(?=[\p{{Ll}}\d])|(?<=\d)[,:/](?=\d)|(?!{_CLITIC})['\u2019]"
# Near the way that tagged corpora are split, since a model learns only their words' first pieces.
_WORD = rf"https?://\S+|(?:\p{{L}}\.){{2,}}|{_CLITIC}|[@#]?{_LETTERS}(?:(?:{_JOINT}){_LETTERS})*|\X"


def spelled_out(cell: str | list[str]) -> tuple[str, Spans]:
    """Return a text and its words' offsets. A list of words is joined by spaces."""
    if isinstance(cell, str):
        return cell, [span for word, span in _splitter().pre_tokenize_str(cell) if word.strip()]
    ends = np.cumsum([len(word) + 1 for word in cell], dtype=int).tolist()
    return " ".join(cell), [(end - 1 - len(w), end - 1) for w, end in zip(cell, ends, strict=True)]


def without_outer_spaces(text: str, start: int, end: int) -> tuple[int, int]:
    """Return a span's offsets without the spaces that some tokens begin or end with."""
    start = end - len(text[start:end].lstrip())
    return start, start + len(text[start:end].rstrip())


def tokenize_words(tokenizer: Tokenizer, column: pa.ChunkedArray) -> Tokens:
    """Tokenize word by word, without truncation. Each word gets at least one piece."""
    # A byte-level vocabulary knows a word by the space before it.
    space = " " if isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel) else ""
    unknown = tokenizer.token_to_id("[UNK]") or tokenizer.token_to_id("<unk>") or 0
    first, last = tokenizer.encode("").ids
    ids = []
    word_starts = []
    lengths = []
    for (chunk,) in chunks((column,)):
        texts = [
            [text[start:end] for start, end in spans]
            for text, spans in map(spelled_out, chunk.to_pylist())
        ]
        distinct = list(dict.fromkeys(chain.from_iterable(texts)))
        spaced = [word if word.startswith(" ") else space + word for word in distinct]
        encoded = tokenizer.encode_batch_fast(spaced, add_special_tokens=False)
        pieces = {word: row.ids or [unknown] for word, row in zip(distinct, encoded, strict=True)}
        rows = [[[first], *map(pieces.__getitem__, words), [last]] for words in texts]
        sizes = np.array([len(part) for row in rows for part in row])
        ids.append(np.fromiter((i for row in rows for part in row for i in part), np.int32))
        starts = np.cumsum(sizes) - sizes
        ends = np.cumsum(list(map(len, rows)))
        special_tokens = np.concatenate([[0], ends[:-1], ends - 1])
        starts_a_word = np.zeros(len(ids[-1]), bool)
        starts_a_word[np.delete(starts, special_tokens)] = True
        word_starts.append(starts_a_word)
        lengths.append(np.diff(starts[ends - 1] + 1, prepend=0))
    tokens = Tokens.end_to_end(np.concatenate(ids), np.concatenate(lengths))
    return replace(tokens, words=np.concatenate(word_starts))


@cache
def _splitter() -> pre_tokenizers.PreTokenizer:
    words = pre_tokenizers.Split(Regex(_WORD), "isolated")
    return pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), words])
