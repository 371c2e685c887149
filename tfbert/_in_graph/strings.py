"""Cutting and looking up a vector of strings."""

from collections.abc import Mapping
from typing import Any

from tfbert._engine import tf

CUT = b"\xff"  # no UTF-8 text holds this byte, and no pattern matches it
WORD_START = "\u2581"  # SentencePiece's mark for a space


def with_cuts(texts: tf.Tensor, pattern: str, rewrite: bytes) -> tf.Tensor:
    """Replace each match by `rewrite`, in which a `|` is a place for `cut` to split at."""
    return tf.strings.regex_replace(texts, pattern, rewrite.replace(b"|", CUT))


def cut(texts: tf.Tensor) -> tf.RaggedTensor:
    pieces = tf.strings.split(texts, CUT)
    return tf.ragged.boolean_mask(pieces, pieces != "")


def table(entries: Mapping[Any, Any], default: Any) -> tf.lookup.StaticHashTable:
    pairs = tf.lookup.KeyValueTensorInitializer(list(entries), list(entries.values()))
    return tf.lookup.StaticHashTable(pairs, default)


def characters_of(texts: tf.Tensor) -> tf.RaggedTensor:
    return tf.strings.unicode_split(texts, "UTF-8")


def valid_utf8(texts: tf.Tensor) -> tf.Tensor:
    """Replace invalid bytes by U+FFFD."""
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
