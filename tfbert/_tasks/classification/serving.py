"""A SavedModel's results: each text's label, and the probability of every label."""

import tensorflow as tf

from tfbert._tasks.classification.labels import ClassLabels
from tfbert._tasks.serving import ServedModel, Tensors


def serve(model: ServedModel, labels: ClassLabels, inputs: Tensors) -> Tensors:
    logits = model.logits(inputs)
    return {
        "logits": logits,
        "label": tf.gather(labels.names, tf.argmax(logits, 1)),
        "scores": tf.nn.softmax(logits),
        "label_names": tf.broadcast_to(labels.names, tf.shape(logits)),
    }
