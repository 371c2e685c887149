"""A SavedModel's results: each text's vector."""

import tensorflow as tf

from tfbert._tasks.embedding.labels import MatchingTexts
from tfbert._tasks.serving import ServedModel, Tensors


def serve(model: ServedModel, labels: MatchingTexts, inputs: Tensors) -> Tensors:
    vectors = model.logits(inputs)
    return {"logits": vectors, "embedding": tf.identity(vectors)}
