"""A SavedModel's results. `labels` has a place for every label, which is empty if that is off."""

import tensorflow as tf

from tfbert._in_graph.served_model import ServedModel, Strings
from tfbert._models import Tensors
from tfbert._tasks.multilabel.labels import LabelSets


def serve(model: ServedModel, labels: LabelSets, texts: Strings) -> Tensors:
    logits = model.logits(model.tokenize(texts))
    names = tf.broadcast_to(labels.names, tf.shape(logits))
    return {
        "logits": logits,
        "labels": tf.where(logits > labels.logit_thresholds, names, ""),
        "scores": tf.sigmoid(logits),
        "label_names": names,
    }
