"""A SavedModel's results: each source's text, generated greedily and with no cache."""

import tensorflow as tf

from tfbert._in_graph.decoding import decoded
from tfbert._in_graph.served_model import ServedModel, Strings
from tfbert._models import Tensors
from tfbert._tasks.seq2seq.labels import TextLabels

_FREE = -1  # in place of a forced token


def serve(model: ServedModel, labels: TextLabels, texts: Strings) -> Tensors:
    inputs = model.tokenize(texts)
    decoder = model.preprocessor.checkpoint.architecture.decoder
    assert decoder
    rows = tf.shape(inputs["token_ids"])[0]
    generation = model.preprocessor.generation
    by_place = map(generation.forced_id, range(1, generation.most_tokens + 1))
    forced_ids = [_FREE if token_id is None else token_id for token_id in by_place]

    def add_token(ids: tf.Tensor, has_ended: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        logits = model.logits(inputs | {"decoder_token_ids": ids})
        forced = tf.gather(forced_ids, tf.shape(ids)[1] - 1)
        best = tf.where(forced == _FREE, tf.argmax(logits[:, -1], 1, tf.int32), forced)
        best = tf.where(has_ended, decoder.pad_id, best)
        ends = (best == decoder.end_id) & (forced == _FREE)
        return tf.concat([ids, best[:, None]], 1), has_ended | ends

    ids, has_ended = tf.while_loop(
        lambda _, has_ended: ~tf.reduce_all(has_ended),
        add_token,
        loop_vars=(tf.fill([rows, 1], decoder.start_id), tf.fill([rows], False)),
        shape_invariants=(tf.TensorShape([None, None]), tf.TensorShape([None])),
        maximum_iterations=generation.most_tokens,
    )
    return {"output": decoded(model.preprocessor, ids[:, 1:]), "hit_limit": ~has_ended}
