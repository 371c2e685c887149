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

_FRAME = 2  # special tokens, one before a text and one after


class FramedIds(NamedTuple):
    ids: np.ndarray  # of all texts, end to end
    lengths: np.ndarray
    truncated: np.ndarray


def reads_words_alone(tokenizer: Tokenizer) -> bool:
    return (
        isinstance(tokenizer, Tokenizer)
        and isinstance(tokenizer.model, models.WordPiece)
        and isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
        and isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and (tokenizer.truncation or {}).get("direction") == "right"
        and tokenizer.encode("a").special_tokens_mask == [1, 0, 1]
        and all(
            len(own.content.split()) == 1 for own in tokenizer.get_added_tokens_decoder().values()
        )
    )


class WordTokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._uncut = uncut(tokenizer)
        self._room = tokenizer.truncation["max_length"] - _FRAME
        self._first, self._last = tokenizer.encode("").ids

    def __call__(self, texts: pa.ChunkedArray) -> FramedIds:
        by_text = pc.split_pattern(texts.combine_chunks(), " ")
        words = by_text.flatten().dictionary_encode()
        encodings = self._uncut.encode_batch_fast(
            words.dictionary.to_pylist(), add_special_tokens=False
        )
        pieces = [encoding.ids for encoding in encodings]
        sizes = np.fromiter(map(len, pieces), np.int64, len(pieces))
        of_distinct = np.fromiter(chain.from_iterable(pieces), np.int32)
        numbers = words.indices.to_numpy()
        whole = of_distinct[ranges((np.cumsum(sizes) - sizes)[numbers], sizes[numbers])]
        edges = np.append(0, np.cumsum(sizes[numbers]))[by_text.offsets.to_numpy()]
        kept = np.minimum(np.diff(edges), self._room)
        lengths = kept + _FRAME
        starts = np.cumsum(lengths) - lengths
        ids = np.full(lengths.sum(), self._last, np.int32)
        ids[starts] = self._first
        ids[ranges(starts + 1, kept)] = whole[ranges(edges[:-1], kept)]
        return FramedIds(ids, lengths, np.diff(edges) > self._room)
