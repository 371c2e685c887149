"""A text's words in a graph, by the same two rules as `predict` has."""

from typing import NamedTuple

import tensorflow as tf
from tokenizers.pre_tokenizers import ByteLevel

from tfbert._data.batching.words import UNSPACED
from tfbert._in_graph import characters
from tfbert._in_graph.decoding import vocabulary
from tfbert._in_graph.served_model import ServedModel
from tfbert._in_graph.strings import cut, valid_utf8, with_cuts

# The pattern of `spelled_out`, for RE2, which cannot look ahead or behind.
_LETTER = rf"(?:[^\P{{L}}{UNSPACED}]|[^\P{{M}}{UNSPACED}]|[^\P{{N}}{UNSPACED}]|_)"
_NUMBER = rf"[^\P{{Nd}}{UNSPACED}](?:[,:/][^\P{{Nd}}{UNSPACED}])*"
_UNIT = f"(?:{_NUMBER}|{_LETTER})"
_JOINED = rf"[@#]?{_UNIT}(?:[-&'\x{{2019}}]?{_UNIT}|\.(?:\p{{Ll}}|{_NUMBER}))*"
_CLITIC = r"['\x{2019}](?i:s|re|ve|ll|d|m)"
_EXTENDS = r"[\p{M}\x{200c}\x{e33}\x{eb3}\x{ff9e}\x{ff9f}\x{1f3fb}-\x{1f3ff}]|\x{200d}\p{So}?"
_GRAPHEME = rf"[\x{{1f1e6}}-\x{{1f1ff}}]{{2}}|(?s:.)(?:{_EXTENDS})*"
_URL = r"https?://(?s:.)+"
_WORD = rf"{_URL}|(?:\p{{L}}\.){{2,}}|^{_CLITIC}$|{_JOINED}|{_GRAPHEME}"
_BYTE_OF_A_SPACE = "\u0120"


class GraphWords(NamedTuple):
    ids: tf.RaggedTensor  # [texts, None], without special tokens
    first_tokens: tf.Tensor  # of all words end to end, as indices into `ids.values`
    starts: tf.Tensor
    ends: tf.Tensor


def words_by_rule(model: ServedModel, texts: tf.Tensor) -> GraphWords:
    """Split the texts as training did, and tokenize each word by itself."""
    spaces = characters.whitespace()
    parts = cut(with_cuts(valid_utf8(texts), f"[{spaces}]+", rb"|\0|"))
    marked = parts.values
    for _ in range(2):  # a match takes the character after it, which may begin the next clitic
        marked = with_cuts(marked, rf"({_CLITIC})([^\p{{L}}\p{{M}}\p{{N}}_]|$)", rb"|\1|\2")
    is_url = tf.strings.regex_full_match(parts.values, _URL)
    parts = parts.with_values(cut(tf.where(is_url, parts.values, marked))).merge_dims(1, 2)
    parts = parts.with_values(cut(with_cuts(parts.values, _WORD, rb"\0|"))).merge_dims(1, 2)

    lengths = tf.cast(tf.strings.length(parts.values, "UTF8_CHAR"), tf.int64)
    ends = tf.cumsum(lengths)
    first_parts = tf.gather(parts.row_starts(), parts.value_rowids())
    ends -= tf.gather(ends - lengths, first_parts)
    is_word = ~tf.strings.regex_full_match(parts.values, f"[{spaces}]+")
    words = tf.ragged.boolean_mask(parts, parts.with_values(is_word))

    pieces = model.tokenizer.ids(words.values)
    # A word of which the tokenizer keeps nothing would lose its tag.
    is_lost = (pieces.row_lengths() == 0)[:, None]
    unknown = tf.fill(tf.shape(is_lost), max(model.preprocessor.unknown_id, 0))
    pieces = tf.concat([pieces, tf.ragged.boolean_mask(unknown, is_lost)], 1)
    ids = words.with_values(pieces).merge_dims(1, 2)
    return GraphWords(ids, pieces.row_starts(), (ends - lengths)[is_word], ends[is_word])


def words_as_in_pipeline(model: ServedModel, texts: tf.Tensor) -> GraphWords:
    """Tokenize the whole texts, and find their words among the tokens."""
    preprocessor = model.preprocessor
    ids, offsets = model.tokenizer.with_offsets(texts)
    tokens = vocabulary(preprocessor)
    spelled = tf.gather(tokens, ids.values)
    if getattr(preprocessor.tokenizer.model, "continuing_subword_prefix", None):
        sizes = tf.cast(tf.strings.length(spelled, "UTF8_CHAR"), tf.int64)
        begins = sizes == offsets.ends - offsets.starts
    elif isinstance(preprocessor.tokenizer.pre_tokenizer, ByteLevel):
        begins = tf.strings.regex_full_match(spelled, f"{_BYTE_OF_A_SPACE}.*")
        begins |= tf.roll(tf.strings.regex_full_match(spelled, f".*{_BYTE_OF_A_SPACE}"), 1, 0)
        begins |= offsets.is_visible & offsets.follows_space
    else:
        begins = offsets.follows_space
    places = tf.range(tf.size(ids.values, tf.int64))
    begins |= places == tf.gather(ids.row_starts(), ids.value_rowids())
    begins |= ids.values == preprocessor.unknown_id
    is_last = tf.roll(begins, -1, 0)
    return GraphWords(ids, places[begins], offsets.starts[begins], offsets.ends[is_last])
