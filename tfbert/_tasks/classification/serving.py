"""A SavedModel's results: each text's label, or "" if it abstains, and every probability."""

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
    scores = tf.nn.softmax(logits)
    confidence = tf.gather(scores, chosen, batch_dims=1)
    is_answered = confidence >= (labels.min_confidence or 0.0)
    return {
        "logits": logits,
        "label": tf.where(is_answered, tf.gather(labels.names, chosen), ""),
        "confidence": confidence,
        "scores": scores,
        "label_names": tf.broadcast_to(labels.names, tf.shape(logits)),
    }
