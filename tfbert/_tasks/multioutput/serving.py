"""A SavedModel's results: each text's numbers, and their names."""

import tensorflow as tf

from tfbert._in_graph.served_model import ServedModel, Strings
from tfbert._models import Tensors
from tfbert._tasks.multioutput.labels import NamedNumbers


def serve(model: ServedModel, labels: NamedNumbers, texts: Strings) -> Tensors:
    logits = model.logits(model.tokenize(texts))
    names = tf.broadcast_to(labels.names, tf.shape(logits))
    return {"logits": logits, "values": tf.identity(logits), "label_names": names}
