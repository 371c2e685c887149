"""A batch as a dict of a Keras model's inputs, padded or packed, and back again.

Packed inputs always have three groups of rows, so that one model takes any data set's.
"""

from typing import Any

import numpy as np
from keras import ops

from tfbert._base.errors import TfbertError, listing
from tfbert._data.batching.batch import FILLER, Batch
from tfbert._models.padded import as_batch

PADDED = ("token_ids", "padding_mask", "segment_ids")
_BY_TOKEN = ("token_ids", "segment_ids", "positions")
_GROUPS = ("sequence_ids_0", "sequence_ids_1", "sequence_ids_2")
PACKED = (*_BY_TOKEN, *_GROUPS, "starts", "examples")
_UNUSED_GROUP = np.full((1, 1), FILLER, np.int32)


def packed_features(batch: Batch) -> dict[str, np.ndarray]:
    unused = len(_GROUPS) - len(batch.sequence_ids)
    features = {name: np.pad(getattr(batch, name), (0, unused)) for name in _BY_TOKEN}
    features |= zip(_GROUPS, [*batch.sequence_ids, *[_UNUSED_GROUP] * unused], strict=True)
    return features | {"starts": batch.starts, "examples": batch.examples[batch.examples != FILLER]}


def padded_features(batch: Batch) -> dict[str, np.ndarray]:
    (slots,) = batch.sequence_ids
    return {
        "token_ids": batch.token_ids.reshape(slots.shape),
        "padding_mask": (slots != FILLER).astype(np.int32),
        "segment_ids": batch.segment_ids.reshape(slots.shape),
    }


def is_packed(features: Any) -> bool:
    if not isinstance(features, dict) or not {"padding_mask", "starts"} & features.keys():
        raise TfbertError(
            f"the encoder takes a dict with {listing(PADDED)}, or the features of tfbert.dataset. "
            "Make its inputs with encoder.inputs_for()."
        )
    return "starts" in features


def batch_from(features: dict[str, Any]) -> Batch:
    if not is_packed(features):
        return as_batch(*(features.get(name) for name in PADDED))
    groups = tuple(features[name] for name in _GROUPS if tuple(features[name].shape) != (1, 1))
    end = len(groups) - len(_GROUPS) or None  # each unused group has one token at the end
    by_token = {name: features[name][:end] for name in _BY_TOKEN}
    return Batch(
        **by_token, sequence_ids=groups, starts=features["starts"], examples=features["examples"]
    )


def as_packed(padded: dict[str, Any]) -> dict[str, Any]:
    """Return padded tensors as packed inputs, in which each example has a row to itself."""
    batch = as_batch(*(padded[name] for name in PADDED))
    unused = len(_GROUPS) - 1
    features = {name: ops.pad(getattr(batch, name), [(0, unused)]) for name in _BY_TOKEN}
    groups = [*batch.sequence_ids, *[ops.convert_to_tensor(_UNUSED_GROUP)] * unused]
    features |= zip(_GROUPS, groups, strict=True)
    return features | {"starts": batch.starts, "examples": batch.examples}
