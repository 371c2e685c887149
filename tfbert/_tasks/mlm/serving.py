"""A SavedModel's results: the likeliest token at each mask, and an empty one elsewhere."""

import tensorflow as tf

from tfbert._tasks.mlm.labels import MaskedTokens
from tfbert._tasks.mlm.preprocessor import MaskingPreprocessor
from tfbert._tasks.serving import ServedModel, Tensors


def serve(model: ServedModel, labels: MaskedTokens, inputs: Tensors) -> Tensors:
    assert isinstance(model.preprocessor, MaskingPreprocessor)
    logits = model.logits(inputs)
    is_mask = inputs["token_ids"] == model.preprocessor.masking.mask_id
    best = tf.gather(model.vocabulary, tf.argmax(logits, 2))
    return {"logits": logits, "fills": tf.where(is_mask, best, "")}
