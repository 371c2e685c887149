"""A SavedModel's results: the likeliest tokens for each mask, [texts, masks, 5], and their scores.

A text with fewer masks than another is padded with empty strings and -1.
"""

import tensorflow as tf

from tfbert._in_graph.served_model import ServedModel, Strings, padded
from tfbert._models import Tensors
from tfbert._models.padded import as_batch
from tfbert._tasks.mlm.labels import FILLS_IN_A_RECORD, MaskedTokens
from tfbert._tasks.mlm.preprocessor import MaskingPreprocessor


def serve(model: ServedModel, labels: MaskedTokens, texts: Strings) -> Tensors:
    preprocessor = model.preprocessor
    assert isinstance(preprocessor, MaskingPreprocessor)
    inputs = model.tokenize(texts)
    is_mask = inputs["token_ids"] == preprocessor.masking.mask_id
    batch = as_batch(inputs["token_ids"], inputs["padding_mask"], inputs.get("segment_ids"))
    # Only the masks get logits, since those of every token would fill the memory.
    places = tf.cast(tf.where(tf.reshape(is_mask, [-1]))[:, 0], tf.int32)
    logits = model.network(batch._replace(masked_positions=places)).logits
    scores, ids = tf.math.top_k(tf.nn.softmax(logits), FILLS_IN_A_RECORD)
    tokens = [preprocessor.spelled(token_id).strip() for token_id in range(model.network.outputs)]
    rows = tf.where(is_mask)[:, 0]
    return {
        "fills": padded(tf.gather(tokens, ids), rows, texts[0], ""),
        "scores": padded(scores, rows, texts[0], -1.0),
    }
