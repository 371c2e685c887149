"""A SavedModel's results: the likeliest token at each mask, and an empty one elsewhere."""

import tensorflow as tf

from tfbert._contracts.serving import ServedModel
from tfbert._models import Tensors
from tfbert._tasks.mlm.labels import MaskedTokens
from tfbert._tasks.mlm.preprocessor import MaskingPreprocessor


def serve(model: ServedModel, labels: MaskedTokens, inputs: Tensors) -> Tensors:
    assert isinstance(model.preprocessor, MaskingPreprocessor)
    logits = model.logits(inputs)
    is_mask = inputs["token_ids"] == model.preprocessor.masking.mask_id
    best = tf.gather(model.vocabulary, tf.argmax(logits, 2))
    return {"logits": logits, "fills": tf.where(is_mask, best, "")}
