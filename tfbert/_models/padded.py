"""A network as a plain Keras model on ordinary padded batches, of B rows and L columns."""

import keras
from keras import ops

from tfbert._data.batching.batch import FILLER, Batch
from tfbert._data.batching.targets import TargetSide
from tfbert._families.heads import Axis
from tfbert._models import Tensor
from tfbert._models.dropout import token_seeds
from tfbert._models.network import Network

# The input whose [B, L] the logits share. None: there is one row of logits for each example.
_LOGITS_FOLLOW = {
    Axis.EXAMPLE: None,
    Axis.TOKEN: "token_ids",
    Axis.TARGET_TOKEN: "decoder_token_ids",
}


def as_batch(ids: Tensor, mask: Tensor, segments: Tensor | None = None) -> Batch:
    """Return a batch for inputs of [B, L], which may be padded on either side."""
    rows, width = ops.shape(ids)
    mask = ops.cast(mask, "int32")
    slots = ops.arange(rows, dtype="int32")
    return Batch(
        token_ids=ops.reshape(ids, [-1]),
        segment_ids=ops.reshape(ops.zeros_like(ids) if segments is None else segments, [-1]),
        positions=ops.reshape((ops.cumsum(mask, axis=1) - 1) * mask, [-1]),
        sequence_ids=(ops.where(mask > 0, slots[:, None], FILLER),),
        starts=slots * width + ops.argmax(mask, axis=1),
        examples=slots,
    )


def _target_side(ids: Tensor) -> TargetSide:
    # No token sees a later one, so padding on the right needs no mask.
    batch = as_batch(ids, ops.ones_like(ids))
    slots = ops.reshape(batch.sequence_ids[0], [-1])
    places = ops.arange(ops.shape(slots)[0], dtype="int32")
    return TargetSide(batch.token_ids, batch.positions, slots, batch.sequence_ids, places, places)


class Padded(keras.layers.Layer):
    def __init__(self, network: Network) -> None:
        super().__init__(name="padded", dtype="float32")
        self.network = network
        self.logits_follow = _LOGITS_FOLLOW[network.head_class.axis]
        self.seed_generator = keras.random.SeedGenerator()
        self.built = True

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        batch = as_batch(inputs["token_ids"], inputs["padding_mask"], inputs.get("segment_ids"))
        if "decoder_token_ids" in inputs:
            batch = batch._replace(target=_target_side(inputs["decoder_token_ids"]))
        dropout_seeds = None
        if training:
            seed = keras.random.randint((), 0, 2**31 - 1, seed=self.seed_generator)
            dropout_seeds = token_seeds(batch, seed, step=0)
        logits = self.network(batch, dropout_seeds).logits
        if self.logits_follow is None:
            return logits
        return ops.reshape(logits, (*ops.shape(inputs[self.logits_follow]), self.network.outputs))

    def compute_output_shape(self, shapes: dict[str, tuple]) -> tuple[int | None, ...]:
        if self.logits_follow is None:
            return (shapes["token_ids"][0], self.network.outputs)
        return (*shapes[self.logits_follow], self.network.outputs)
