"""A SavedModel's results: each text's entities, padded with -1 and empty strings."""

from itertools import product

import numpy as np
import tensorflow as tf

from tfbert._in_graph.served_model import ServedModel, Strings, padded, substrings
from tfbert._in_graph.windows import windows_of
from tfbert._models import Tensors
from tfbert._tasks.tagging.graph_words import words_as_in_pipeline, words_by_rule
from tfbert._tasks.tagging.labels import TagLabels
from tfbert._tasks.tagging.preprocessor import WordPreprocessor


def serve(model: ServedModel, labels: TagLabels, texts: Strings) -> Tensors:
    assert isinstance(model.preprocessor, WordPreprocessor)
    split = words_as_in_pipeline if model.preprocessor.follows_pipeline else words_by_rule
    words = split(model, texts[0])
    logits = tf.gather(_logits_by_token(model, words.ids), words.first_tokens)
    tags = tf.argmax(logits, 1)
    rows = tf.gather(words.ids.value_rowids(), words.first_tokens)

    types, can_follow = _entity_rules(labels)
    is_first_of_text = rows != tf.pad(rows, [[1, 0]], constant_values=-1)[:-1]
    neighbours = tf.stack([tf.roll(tags, 1, 0), tags], 1)
    begins = is_first_of_text | ~tf.gather_nd(can_follow, neighbours)
    runs = tf.cumsum(tf.cast(begins, tf.int32)) - 1
    scores = tf.math.segment_mean(tf.reduce_max(tf.nn.softmax(logits), 1), runs)
    names = tf.gather(types, tags[begins])
    starts = words.starts[begins]
    ends = words.ends[tf.roll(begins, -1, 0)]

    is_entity = (names != "") & (starts < ends)
    rows = rows[begins][is_entity]
    spelled = substrings(tf.gather(texts[0], rows), starts[is_entity], ends[is_entity])
    return {
        "starts": padded(starts[is_entity], rows, texts[0], -1),
        "ends": padded(ends[is_entity], rows, texts[0], -1),
        "labels": padded(names[is_entity], rows, texts[0], ""),
        "texts": padded(spelled, rows, texts[0], ""),
        "scores": padded(scores[is_entity], rows, texts[0], -1.0),
    }


def _logits_by_token(model: ServedModel, ids: tf.RaggedTensor) -> tf.Tensor:
    """Each token's logits come from the window in which it lies furthest from an edge."""
    tokenizer = model.tokenizer
    room = tokenizer.room(1)
    overlap = model.preprocessor.overlap or 0
    windows = windows_of(ids, room, overlap)
    logits = model.logits(tokenizer.framed(tf.gather(ids.values, windows.tokens)))
    lengths = windows.tokens.row_lengths()
    low = tf.where(windows.is_first, tf.zeros_like(lengths), overlap // 2)
    high = tf.where(windows.is_last, lengths, room - overlap + overlap // 2)
    own = tf.ragged.range(low, high)
    places = tf.stack([own.value_rowids(), own.values + tokenizer.specials_before(1)], 1)
    return tf.gather_nd(logits, places)


def _entity_rules(labels: TagLabels) -> tuple[list[str], np.ndarray]:
    """Return each tag's type of entity, or "", and whether a second tag continues a first one's."""
    alone = [labels.entities([tag]) for tag in range(len(labels))]
    types = [entities[0].type if entities else "" for entities in alone]
    can_follow = np.zeros((len(labels), len(labels)), bool)
    for first, second in product(range(len(labels)), repeat=2):
        if types[first] and types[first] == types[second]:
            can_follow[first, second] = len(labels.entities([first, second])) == 1
    return types, can_follow
