"""A SavedModel's results: each token with its logits for the answer's start and end."""

import tensorflow as tf

from tfbert._contracts.serving import ServedModel
from tfbert._models import Tensors
from tfbert._tasks.qa.labels import AnswerSpans


def serve(model: ServedModel, labels: AnswerSpans, inputs: Tensors) -> Tensors:
    tokens = tf.gather(model.vocabulary, inputs["token_ids"])
    return {
        "logits": model.logits(inputs),
        "tokens": tf.where(inputs["padding_mask"] > 0, tokens, ""),
    }
