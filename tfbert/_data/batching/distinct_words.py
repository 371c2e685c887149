"""Many texts' WordPiece ids, from tokenizing each distinct word only once.

BERT's tokenizer always splits at a space, and nothing in it looks across one. So a text's ids are
those of its words, end to end.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from tfbert._data.batching.huge_texts import uncut
from tfbert._data.batching.ranges import ranges

_SPECIAL_TOKENS = 2  # one before a text and one after


class FramedIds(NamedTuple):
    ids: np.ndarray  # of all texts, end to end
    lengths: np.ndarray
    truncated: np.ndarray


def can_tokenize_by_word(tokenizer: Tokenizer) -> bool:
    """Return whether tokenizing each word separately gives the ids of the whole text."""
    return (
        isinstance(tokenizer, Tokenizer)
        and isinstance(tokenizer.model, models.WordPiece)
        and isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
        and isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and (tokenizer.truncation or {}).get("direction") == "right"
        and tokenizer.encode("a").special_tokens_mask == [1, 0, 1]  # [CLS] a [SEP]
        and all(
            len(token.content.split()) == 1
            for token in tokenizer.get_added_tokens_decoder().values()
        )
    )


class WordTokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._uncut = uncut(tokenizer)
        self._room = tokenizer.truncation["max_length"] - _SPECIAL_TOKENS
        self._first, self._last = tokenizer.encode("").ids

    def __call__(self, texts: pa.ChunkedArray) -> FramedIds:
        by_text = pc.split_pattern(texts.combine_chunks(), " ")
        words = by_text.flatten().dictionary_encode()
        encodings = self._uncut.encode_batch_fast(
            words.dictionary.to_pylist(), add_special_tokens=False
        )
        pieces = [encoding.ids for encoding in encodings]
        sizes = np.fromiter(map(len, pieces), np.int64, len(pieces))
        distinct_ids = np.fromiter(chain.from_iterable(pieces), np.int32)
        distinct_starts = np.cumsum(sizes) - sizes

        # Each word of each text gets the ids of its distinct word.
        word_indices = words.indices.to_numpy()
        word_sizes = sizes[word_indices]
        untruncated = distinct_ids[ranges(distinct_starts[word_indices], word_sizes)]
        word_offsets = np.append(0, np.cumsum(word_sizes))
        text_offsets = word_offsets[by_text.offsets.to_numpy()]
        text_sizes = np.diff(text_offsets)

        kept = np.minimum(text_sizes, self._room)
        lengths = kept + _SPECIAL_TOKENS
        starts = np.cumsum(lengths) - lengths
        ids = np.full(lengths.sum(), self._last, np.int32)  # it stays only at each text's end
        ids[starts] = self._first
        ids[ranges(starts + 1, kept)] = untruncated[ranges(text_offsets[:-1], kept)]
        return FramedIds(ids, lengths, text_sizes > self._room)
