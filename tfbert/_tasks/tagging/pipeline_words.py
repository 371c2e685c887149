"""A raw text's words as transformers' pipeline finds them, among the tokens of the whole text."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from tokenizers import Encoding, Tokenizer

from tfbert._data.batching.tokens import Tokens, chunks
from tfbert._data.batching.words import Spans


class _Words(NamedTuple):
    ids: list[int]
    first_tokens: list[int]
    spans: Spans


def tokenize_whole_texts(tokenizer: Tokenizer, column: pa.ChunkedArray, unknown_id: int) -> Tokens:
    texts = _words_of_each(tokenizer, column, unknown_id)
    lengths = np.array([len(text.ids) for text in texts], np.int32)
    ids = np.concatenate([np.array(text.ids, np.int32) for text in texts])
    tokens = Tokens.end_to_end(ids, lengths)
    begins_word = np.zeros(len(tokens.ids), bool)
    for start, text in zip(tokens.starts, texts, strict=True):
        begins_word[start:][text.first_tokens] = True
    return replace(tokens, words=begins_word)


def word_spans(tokenizer: Tokenizer, column: pa.ChunkedArray, unknown_id: int) -> pa.ChunkedArray:
    spans = [text.spans for text in _words_of_each(tokenizer, column, unknown_id)]
    return pa.chunked_array([spans], pa.list_(pa.list_(pa.int64())))


def _words_of_each(tokenizer: Tokenizer, column: pa.ChunkedArray, unknown_id: int) -> list[_Words]:
    marks_pieces = bool(getattr(tokenizer.model, "continuing_subword_prefix", None))
    found = []
    for (chunk,) in chunks((column,)):
        texts = chunk.to_pylist()
        for text, encoding in zip(texts, tokenizer.encode_batch(texts), strict=True):
            found.append(_words(text, encoding, marks_pieces, unknown_id))
    return found


def _words(text: str, encoding: Encoding, marks_pieces: bool, unknown_id: int) -> _Words:
    """Where a vocabulary has no mark such as ## for a word's later pieces, spaces decide."""
    words = _Words(encoding.ids, [], [])
    tokens = zip(words.ids, encoding.tokens, encoding.offsets, strict=True)
    is_special = encoding.special_tokens_mask
    for place, (token_id, token, (start, end)) in enumerate(tokens):
        if is_special[place]:
            continue
        if marks_pieces:
            continues = len(token) != end - start
        else:
            continues = start > 0 and " " not in text[start - 1 : start + 1]
        if continues and token_id != unknown_id and words.spans:
            words.spans[-1] = (words.spans[-1][0], end)
        else:
            words.first_tokens.append(place)
            words.spans.append((start, end))
    return words
