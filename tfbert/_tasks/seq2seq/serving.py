"""A SavedModel's results: each source's text, generated greedily and with no cache."""

import re

import tensorflow as tf

from tfbert._contracts.serving import ServedModel
from tfbert._models import Tensors
from tfbert._tasks.seq2seq.labels import TextLabels

_WORD_START = "\u2581"  # SentencePiece's mark for a space


def serve(model: ServedModel, labels: TextLabels, inputs: Tensors) -> Tensors:
    decoder = model.preprocessor.checkpoint.architecture.decoder
    assert decoder
    rows = tf.shape(inputs["token_ids"])[0]

    def add_token(ids: tf.Tensor, has_ended: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        logits = model.logits(inputs | {"decoder_token_ids": ids})
        best = tf.where(has_ended, decoder.pad_id, tf.argmax(logits[:, -1], 1, tf.int32))
        return tf.concat([ids, best[:, None]], 1), has_ended | (best == decoder.end_id)

    ids, has_ended = tf.while_loop(
        lambda _, has_ended: ~tf.reduce_all(has_ended),
        add_token,
        loop_vars=(tf.fill([rows, 1], decoder.start_id), tf.fill([rows], False)),
        shape_invariants=(tf.TensorShape([None, None]), tf.TensorShape([None])),
        maximum_iterations=model.preprocessor.generation.most_tokens,
    )
    return {"output": _decode(model, ids[:, 1:]), "hit_limit": ~has_ended}


def _decode(model: ServedModel, ids: tf.Tensor) -> tf.Tensor:
    pieces = model.vocabulary
    for token_id, token in model.preprocessor.tokenizer.get_added_tokens_decoder().items():
        if token.special:
            pieces[token_id] = ""
    texts = tf.strings.reduce_join(tf.gather(pieces, ids), 1)
    texts = tf.strings.regex_replace(texts, f"^{_WORD_START}", "")
    texts = tf.strings.regex_replace(texts, _WORD_START, " ")
    for spaced in model.preprocessor.checkpoint.tokenizer.closed_up:
        texts = tf.strings.regex_replace(texts, re.escape(spaced), spaced.strip())
    return texts
