"""Byte-level BPE: from a vector of words to each one's ids. All words merge together."""

import numpy as np

from tfbert._engine import tf
from tfbert._in_graph.pieces import Pieces
from tfbert._in_graph.steps import TokenizerStep, byte_signs
from tfbert._in_graph.strings import table


class BytePairs(tf.Module):
    def __init__(self, model: TokenizerStep) -> None:
        ids = model["vocab"]
        merges = [(ids[left], ids[right], ids[left + right]) for left, right in model["merges"]]
        self.size = max(ids.values()) + 1
        self.never = len(merges)
        ranks = {left * self.size + right: rank for rank, (left, right, _) in enumerate(merges)}
        pairs = tf.lookup.KeyValueTensorInitializer(list(ranks), list(ranks.values()), tf.int64)
        self.ranks = tf.lookup.StaticHashTable(pairs, self.never)
        self.results = np.array([result for *_, result in merges] + [0], np.int32)
        self.of_byte = table({bytes([byte]): ids[sign] for byte, sign in byte_signs().items()}, 0)
        self.sizes = np.zeros(self.size, np.int32)
        self.sizes[list(ids.values())] = list(map(len, ids))
        made_at = {result: rank for rank, (*_, result) in enumerate(merges)}
        # If so, no merge makes an earlier one possible, so all its places can merge at once.
        self.is_ordered = all(
            made_at.get(part, -1) < rank for rank, merge in enumerate(merges) for part in merge[:2]
        )

    def __call__(self, words: tf.Tensor) -> Pieces:
        signs = tf.strings.bytes_split(words).with_row_splits_dtype(tf.int32)
        ids = self.of_byte.lookup(signs.values)
        word_ids = signs.value_rowids()
        count = signs.nrows()

        def merge(ids: tf.Tensor, word_ids: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
            here = tf.range(tf.size(ids))
            wide = tf.cast(ids, tf.int64)
            ranks = self.ranks.lookup(wide * self.size + tf.roll(wide, -1, 0))
            has_next = (word_ids == tf.roll(word_ids, -1, 0)) & (here + 1 < tf.size(ids))
            ranks = tf.where(has_next, ranks, self.never)
            best = tf.gather(tf.math.unsorted_segment_min(ranks, word_ids, count), word_ids)
            joins = (ranks == best) & (best < self.never)
            # In a run such as "aaaa", the places overlap and every other one merges.
            runs = tf.cumsum(tf.cast(~joins, tf.int32)) if self.is_ordered else word_ids
            firsts = tf.math.unsorted_segment_min(
                tf.where(joins, here, tf.size(ids)), runs, tf.size(ids) + 1
            )
            offsets = here - tf.gather(firsts, runs)
            joins &= (offsets % 2 if self.is_ordered else offsets) == 0
            ids = tf.where(joins, tf.gather(self.results, ranks), ids)
            stays = ~tf.roll(joins, 1, 0)
            return ids[stays], word_ids[stays], tf.reduce_any(joins)

        shapes = tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([])
        ids, word_ids, _ = tf.while_loop(
            lambda *state: state[-1], merge, (ids, word_ids, tf.size(ids) > 0), shapes
        )
        by_word = tf.RaggedTensor.from_value_rowids(ids, word_ids, count)
        return Pieces(by_word, tf.gather(self.sizes, ids))
