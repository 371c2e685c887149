"""Where each token lies in its text, in characters.

Normalizing and splitting add and drop spaces freely, but each other character becomes a known
number of visible ones. So a token that covers the 8th to the 10th visible character of the
normalized text lies where those came from.
"""

from collections.abc import Callable
from typing import NamedTuple

from tfbert._engine import tf
from tfbert._in_graph import characters
from tfbert._in_graph.strings import WORD_START, characters_of, cut, with_cuts

# A character with the marks that a normalizer may compose with it, or a quote written as two.
_CLUSTER = r"(?s)``|''|.[\p{M}\x{1160}-\x{11ff}\x{ff9e}\x{ff9f}]*"


class Spelled(NamedTuple):
    """Tokens, as a tokenizer's model finds them."""

    words: tf.Tensor  # all texts' normalized words, end to end
    sizes: tf.RaggedTensor  # [texts, None], how much of those each token covers
    in_bytes: bool  # whether the sizes count bytes, and not characters


class Offsets(NamedTuple):
    """For all tokens end to end. A token of spaces alone may end before it starts."""

    starts: tf.Tensor  # its first visible character, or else the next one
    ends: tf.Tensor
    is_visible: tf.Tensor
    follows_space: tf.Tensor  # whether a space, or nothing, comes before `starts`


def offsets_in(
    texts: tf.Tensor, tokens: Spelled, normalize: Callable[[tf.Tensor], tf.Tensor]
) -> Offsets:
    letters = characters_of(texts)
    by_letter = tf.cumsum(_visible_sizes(texts, letters.values, normalize, tokens.in_bytes))
    rows = tokens.sizes.value_rowids()
    firsts = tf.gather(letters.row_starts(), rows)
    limits = tf.gather(letters.row_limits(), rows)
    before_text = tf.gather(_from_zero(by_letter), firsts)
    visible_before, visible_through = (before_text + count for count in _visible_counts(tokens))
    starts = tf.searchsorted(by_letter, visible_before, "right", tf.int64)
    ends = tf.searchsorted(by_letter, visible_through, "left", tf.int64) + 1
    starts = tf.clip_by_value(starts, firsts, limits)
    ends = tf.where(visible_through == before_text, firsts, tf.minimum(ends, limits))
    earlier = tf.gather(tf.concat([[""], letters.values], 0), starts)
    follows_space = (earlier == " ") | (starts == firsts)
    return Offsets(starts - firsts, ends - firsts, visible_through > visible_before, follows_space)


def _visible_counts(tokens: Spelled) -> tuple[tf.Tensor, tf.Tensor]:
    """Return how many visible units of its text lie before each token, and up to its end."""
    letters = characters_of(tokens.words).values
    is_visible = tf.cast(_size(letters, tokens.in_bytes) > 0, tf.int64)
    if tokens.in_bytes:
        is_visible = tf.repeat(is_visible, tf.strings.length(letters))
    edges = _from_zero(tf.cumsum(tf.cast(tokens.sizes.values, tf.int64)))
    counts = tf.gather(_from_zero(tf.cumsum(is_visible)), edges)
    first_tokens = tf.gather(tokens.sizes.row_starts(), tokens.sizes.value_rowids())
    before_text = tf.gather(counts, first_tokens)
    return counts[:-1] - before_text, counts[1:] - before_text


def _visible_sizes(
    texts: tf.Tensor,
    letters: tf.Tensor,
    normalize: Callable[[tf.Tensor], tf.Tensor],
    in_bytes: bool,
) -> tf.Tensor:
    """Return how many visible units each character becomes. Composed marks become none."""

    def sizes_of(parts: tf.Tensor) -> tf.Tensor:
        distinct, places = tf.unique(parts)
        return tf.gather(_size(normalize(distinct), in_bytes), places)

    clusters = cut(with_cuts(texts, _CLUSTER, rb"\0|")).values
    lengths = tf.strings.length(clusters, "UTF8_CHAR")
    alone = tf.RaggedTensor.from_row_lengths(sizes_of(letters), lengths)
    together = sizes_of(clusters)
    rows = alone.value_rowids()
    is_first = tf.range(tf.size(rows)) == tf.gather(alone.row_starts(), rows)
    is_composed = tf.gather(together != tf.reduce_sum(alone, 1), rows)
    return tf.where(is_composed, tf.where(is_first, tf.gather(together, rows), 0), alone.values)


def _size(texts: tf.Tensor, in_bytes: bool) -> tf.Tensor:
    spaces = characters.whitespace() + ("" if in_bytes else characters.as_literal(WORD_START))
    visible = tf.strings.regex_replace(texts, f"[{spaces}]", "")
    return tf.cast(tf.strings.length(visible, "BYTE" if in_bytes else "UTF8_CHAR"), tf.int64)


def _from_zero(totals: tf.Tensor) -> tf.Tensor:
    return tf.pad(totals, [[1, 0]])
