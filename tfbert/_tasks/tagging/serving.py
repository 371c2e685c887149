"""A SavedModel's results: each token with its tag. Both are empty at padding."""

import tensorflow as tf

from tfbert._contracts.serving import ServedModel
from tfbert._models import Tensors
from tfbert._tasks.tagging.labels import TagLabels


def serve(model: ServedModel, labels: TagLabels, inputs: Tensors) -> Tensors:
    logits = model.logits(inputs)
    tags = tf.gather(labels.names, tf.argmax(logits, 2))
    tokens = tf.gather(model.vocabulary, inputs["token_ids"])
    is_real = inputs["padding_mask"] > 0
    return {
        "logits": logits,
        "tags": tf.where(is_real, tags, ""),
        "tokens": tf.where(is_real, tokens, ""),
    }
