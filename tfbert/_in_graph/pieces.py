"""WordPiece and SentencePiece's Unigram: from a vector of words to each one's tokens.

All words go through a loop together. W words, N characters in all, K in the longest piece.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from tfbert._engine import tf
from tfbert._in_graph.steps import TokenizerStep
from tfbert._in_graph.strings import CUT, characters_of, table

_NONE = -1
_UNKNOWN_PENALTY = 10


class Pieces(NamedTuple):
    ids: tf.RaggedTensor  # [W, None]
    sizes: tf.Tensor  # how many characters or bytes each covers, for all words end to end


class WordPiece(tf.Module):
    def __init__(self, model: TokenizerStep) -> None:
        self.ids = table(model["vocab"], _NONE)
        self.unknown = model["vocab"][model["unk_token"]]
        self.prefix = model["continuing_subword_prefix"]
        self.longest_word = model["max_input_chars_per_word"]
        self.longest = min(max(map(len, model["vocab"])), self.longest_word)

    def __call__(self, words: tf.Tensor) -> Pieces:
        is_short = tf.strings.length(words, "UTF8_CHAR") <= self.longest_word
        letters = characters_of(tf.where(is_short, words, "")).with_row_splits_dtype(tf.int32)
        here, firsts, ends = _places(letters)
        spans = tf.where(here == firsts, "", self.prefix) + _spans(letters, self.longest, 1)
        ids = self.ids.lookup(spans)  # [K, N]
        sizes = tf.reduce_max(tf.where(ids == _NONE, 0, tf.range(self.longest)[:, None]), 0) + 1
        taken = _walk(here[here == firsts], tf.where(here + sizes < ends, here + sizes, _NONE))
        found = _by_word(letters, taken, _chosen(ids, sizes))
        is_known = is_short & (tf.reduce_min(found, 1) != _NONE)
        whole = tf.strings.length(words, "UTF8_CHAR")[:, None]
        sizes = tf.concat([_by_word(letters, taken, sizes), whole], 1)
        found = tf.concat([found, tf.fill([tf.size(words), 1], self.unknown)], 1)
        is_last = tf.range(tf.size(found.values)) + 1 == _places(found)[2]
        keep = is_last != tf.gather(is_known, found.value_rowids())
        return Pieces(tf.ragged.boolean_mask(found, found.with_values(keep)), sizes.values[keep])


class Unigram(tf.Module):
    def __init__(self, model: TokenizerStep) -> None:
        pieces, scores = zip(*model["vocab"], strict=True)
        self.ids = table({piece: i for i, piece in enumerate(pieces)}, _NONE)
        self.scores = tf.Variable(scores, trainable=False, dtype=tf.float64)
        self.unknown = model["unk_id"]
        self.unknown_score = min(scores) - _UNKNOWN_PENALTY
        self.longest = max(map(len, pieces))

    def __call__(self, words: tf.Tensor) -> Pieces:
        letters = characters_of(words).with_row_splits_dtype(tf.int32)
        here, firsts, ends = _places(letters)
        ids = self.ids.lookup(_spans(letters, self.longest, -1))  # [K, N]
        missing = tf.constant([self.unknown_score] + [-math.inf] * (self.longest - 1), tf.float64)
        scores = tf.where(ids == _NONE, missing[:, None], tf.gather(self.scores, tf.abs(ids)))
        sizes = self._best_sizes(tf.transpose(scores), here[here == firsts], ends)
        taken = _walk(here[here + 1 == ends], tf.where(here - sizes < firsts, _NONE, here - sizes))
        found = _by_word(letters, taken, _chosen(ids, sizes))
        flat = tf.where(found.values == _NONE, self.unknown, found.values)
        here, firsts, _ = _places(found)
        repeats = (flat == self.unknown) & (flat == tf.roll(flat, 1, 0)) & (here > firsts)
        ids = tf.ragged.boolean_mask(found.with_values(flat), found.with_values(~repeats))
        fused = tf.cumsum(tf.cast(~repeats, tf.int32)) - 1
        return Pieces(ids, tf.math.segment_sum(tf.gather(sizes, taken), fused))

    def _best_sizes(self, scores: tf.Tensor, firsts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
        """Viterbi: the size of the last piece on the best way to each character."""

        def advance(cursors: tf.Tensor, totals: tf.Tensor, log: tf.TensorArray) -> tuple:
            ways = totals + tf.gather(scores, cursors)  # [W, K]
            # Of equal ways, the one with the longest last piece wins.
            sizes = self.longest - tf.argmax(ways[:, ::-1], 1, tf.int32)
            totals = tf.concat([tf.reduce_max(ways, 1, keepdims=True), totals[:, :-1]], 1)
            going = cursors + 1 < tf.gather(ends, cursors)
            log = log.write(log.size(), tf.stack([cursors, sizes], 1))
            return cursors[going] + 1, totals[going], log

        totals = tf.zeros([tf.size(firsts), self.longest], tf.float64)
        log = _loop(advance, firsts, totals)
        return tf.scatter_nd(log[:, :1], log[:, 1], tf.shape(ends))


def _places(rows: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """For each value, its index, and where its row starts and ends."""
    row_ids = rows.value_rowids()
    firsts = tf.gather(rows.row_starts(), row_ids)
    ends = tf.gather(rows.row_limits(), row_ids)
    return tf.range(tf.size(row_ids)), firsts, ends


def _spans(letters: tf.RaggedTensor, most: int, direction: int) -> tf.Tensor:
    """[K, N]: the strings of 1 to K letters that start at each letter, or end at it."""
    here, firsts, ends = _places(letters)
    others = here + direction * tf.range(most)[:, None]
    is_inside = (others >= firsts) & (others < ends)
    steps = tf.where(is_inside, tf.gather(letters.values, tf.where(is_inside, others, here)), CUT)
    return tf.scan(lambda span, step: span + step if direction > 0 else step + span, steps)


def _chosen(ids: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    return tf.gather_nd(ids, tf.stack([sizes - 1, tf.range(tf.size(sizes))], 1))


def _walk(starts: tf.Tensor, onward: tf.Tensor) -> tf.Tensor:
    """The letters that are met on the way from `starts`, in order."""

    def advance(cursors: tf.Tensor, log: tf.TensorArray) -> tuple:
        coming = tf.gather(onward, cursors)
        return coming[coming != _NONE], log.write(log.size(), tf.stack([cursors, cursors], 1))

    return tf.sort(_loop(advance, starts)[:, 0])


def _loop(advance: Callable[..., tuple], *state: tf.Tensor) -> tf.Tensor:
    """Advance until no word is left, and return the pairs that were logged."""
    log = tf.TensorArray(tf.int32, 0, True, infer_shape=False, element_shape=[None, 2])
    shapes = [tf.TensorShape([None, *part.shape[1:]]) for part in state]
    return tf.while_loop(
        lambda cursors, *rest: tf.size(cursors) > 0,
        advance,
        (*state, log.write(0, tf.zeros([0, 2], tf.int32))),
        (*shapes, tf.TensorShape(None)),
    )[-1].concat()


def _by_word(letters: tf.RaggedTensor, taken: tf.Tensor, ids: tf.Tensor) -> tf.RaggedTensor:
    row_ids = tf.gather(letters.value_rowids(), taken)
    return tf.RaggedTensor.from_value_rowids(tf.gather(ids, taken), row_ids, letters.nrows())
