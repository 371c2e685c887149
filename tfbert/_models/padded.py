"""A model as a plain Keras model on ordinary padded batches."""

import keras
from keras import ops

from tfbert._data.batching.batch import FILLER, Batch
from tfbert._data.batching.targets import TargetSide
from tfbert._models import Tensor
from tfbert._models.dropout import token_keys
from tfbert._models.network import Network


def as_batch(ids: Tensor, mask: Tensor, segments: Tensor | None = None) -> Batch:
    """From [B, L] inputs, padded on either side."""
    (rows, width), mask = ops.shape(ids), ops.cast(mask, "int32")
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
    """No token sees a later one, so padding on the right needs no mask."""
    batch = as_batch(ids, ops.ones_like(ids))
    slots = ops.reshape(batch.sequence_ids[0], [-1])
    places = ops.arange(ops.shape(slots)[0], dtype="int32")
    return TargetSide(batch.token_ids, batch.positions, slots, batch.sequence_ids, places, places)


class Padded(keras.layers.Layer):
    def __init__(self, network: Network) -> None:
        super().__init__(name="padded", dtype="float32")
        self.network = network
        self.seeds = keras.random.SeedGenerator()
        self.built = True

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        ids, keys = inputs["token_ids"], None
        batch = as_batch(ids, inputs["padding_mask"], inputs.get("segment_ids"))
        if self.network.kind == "target":
            batch = batch._replace(target=_target_side(ids := inputs["decoder_token_ids"]))
        if training:
            keys = token_keys(batch, keras.random.randint((), 0, 2**31 - 1, seed=self.seeds), 0)
        logits = self.network(batch, keys).logits
        if self.network.kind == "text":
            return logits
        return ops.reshape(logits, (*ops.shape(ids), self.network.outputs))

    def compute_output_shape(self, shapes: dict[str, tuple]) -> tuple[int | None, ...]:
        shape = shapes.get("decoder_token_ids", shapes["token_ids"])
        return (*shape[: 1 if self.network.kind == "text" else 2], self.network.outputs)


def padded_model(network: Network) -> keras.Model:
    names = network.settings.inputs
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in names}
    return keras.Model(inputs, Padded(network)(inputs), name=network.name)
