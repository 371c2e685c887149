"""The classifier as a plain Keras model on ordinary padded batches."""

import keras
from keras import ops

from tfbert._data.batch import FILLER, Batch
from tfbert._models import Tensor
from tfbert._models.classifier import Classifier
from tfbert._models.dropout import token_keys


class Padded(keras.layers.Layer):
    """Takes [B, L] inputs, padded on either side."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__(name="padded", dtype="float32")
        self.classifier = classifier
        self.seeds = keras.random.SeedGenerator()
        self.built = True

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        ids, mask = inputs["token_ids"], ops.cast(inputs["padding_mask"], "int32")
        rows, width = ops.shape(ids)
        slots = ops.arange(rows, dtype="int32")
        batch = Batch(
            token_ids=ops.reshape(ids, [-1]),
            segment_ids=ops.reshape(inputs.get("segment_ids", ops.zeros_like(ids)), [-1]),
            positions=ops.reshape((ops.cumsum(mask, axis=1) - 1) * mask, [-1]),
            owners=(ops.where(mask > 0, slots[:, None], FILLER),),
            starts=slots * width + ops.argmax(mask, axis=1),
            examples=slots,
        )
        keys = None
        if training:
            keys = token_keys(batch, keras.random.randint((), 0, 2**31 - 1, seed=self.seeds), 0)
        return self.classifier(batch, keys).logits

    def compute_output_shape(
        self, shapes: dict[str, tuple[int | None, ...]]
    ) -> tuple[int | None, int]:
        return shapes["token_ids"][0], self.classifier.logits.bias.shape[0]


def padded_model(classifier: Classifier) -> keras.Model:
    names = classifier.settings.inputs
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in names}
    return keras.Model(inputs, Padded(classifier)(inputs), name="classifier")
