"""A SavedModel's results: each text's vector."""

import tensorflow as tf

from tfbert._contracts.serving import ServedModel
from tfbert._models import Tensors
from tfbert._tasks.embedding.labels import MatchingTexts


def serve(model: ServedModel, labels: MatchingTexts, inputs: Tensors) -> Tensors:
    vectors = model.logits(inputs)
    return {"logits": vectors, "embedding": tf.identity(vectors)}
