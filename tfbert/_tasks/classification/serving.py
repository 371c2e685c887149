"""A SavedModel's results: each text's label, and the probability of every label."""

import tensorflow as tf

from tfbert._contracts.thresholds import as_logits
from tfbert._in_graph.served_model import ServedModel, Strings
from tfbert._models import Tensors
from tfbert._tasks.classification.labels import ClassLabels


def serve(model: ServedModel, labels: ClassLabels, texts: Strings) -> Tensors:
    logits = model.logits(model.tokenize(texts))
    chosen = tf.argmax(logits, 1)
    if labels.thresholds:
        chosen = tf.where(logits[:, 1] - logits[:, 0] > as_logits(labels.thresholds)[1], 1, 0)
    return {
        "logits": logits,
        "label": tf.gather(labels.names, chosen),
        "scores": tf.nn.softmax(logits),
        "label_names": tf.broadcast_to(labels.names, tf.shape(logits)),
    }
