"""Long texts in overlapping windows."""

from typing import NamedTuple

from tfbert._engine import tf


class Windows(NamedTuple):
    texts: tf.Tensor  # [W], whose each window is
    tokens: tf.RaggedTensor  # [W, None], as indices into all texts' tokens end to end
    is_first: tf.Tensor  # [W], of its text
    is_last: tf.Tensor


def windows_of(ids: tf.RaggedTensor, room: tf.Tensor | int, overlap: int) -> Windows:
    """`room` is the most tokens in a window, for all texts or for each."""
    lengths = ids.row_lengths()
    room = tf.zeros_like(lengths) + room
    stride = tf.maximum(room - overlap, 1)
    counts = 1 + (tf.maximum(lengths - room, 0) + stride - 1) // stride
    numbers = tf.ragged.range(counts)
    texts = numbers.value_rowids()
    starts = tf.gather(ids.row_starts(), texts) + numbers.values * tf.gather(stride, texts)
    ends = tf.minimum(starts + tf.gather(room, texts), tf.gather(ids.row_limits(), texts))
    is_last = numbers.values + 1 == tf.gather(counts, texts)
    return Windows(texts, tf.ragged.range(starts, ends), numbers.values == 0, is_last)
