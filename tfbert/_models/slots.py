"""Which example each token of a batch belongs to."""

from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._models import Tensor


def token_slots(batch: Batch) -> Tensor:
    """Return each token's slot, [T]."""
    return ops.concatenate([ops.reshape(group, [-1]) for group in batch.sequence_ids])
