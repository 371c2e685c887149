"""A SavedModel's results: each text's vector."""

import tensorflow as tf

from tfbert._in_graph.served_model import ServedModel, Strings
from tfbert._models import Tensors
from tfbert._tasks.embedding.labels import MatchingTexts


def serve(model: ServedModel, labels: MatchingTexts, texts: Strings) -> Tensors:
    vectors = model.logits(model.tokenize(texts))
    return {"logits": vectors, "embedding": tf.identity(vectors)}
