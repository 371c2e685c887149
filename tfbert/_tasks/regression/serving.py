"""A SavedModel's results: each text's number."""

import tensorflow as tf

from tfbert._in_graph.served_model import ServedModel, Strings
from tfbert._models import Tensors
from tfbert._tasks.regression.labels import NumberLabels


def serve(model: ServedModel, labels: NumberLabels, texts: Strings) -> Tensors:
    logits = model.logits(model.tokenize(texts))
    values = tf.sigmoid(logits[:, 0]) if labels.activation == "sigmoid" else logits[:, 0]
    return {"logits": logits, "value": values}
