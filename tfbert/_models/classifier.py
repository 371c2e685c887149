"""The encoder under a head that reads each example's first token."""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from tfbert._checkpoints.family import Arrays, Settings
from tfbert._data.batch import Batch
from tfbert._models import Tensor
from tfbert._models.dropout import drop_features
from tfbert._models.encoder import Encoder, Types
from tfbert._models.layers import ACTIVATIONS, Linear, Part


class Outputs(NamedTuple):
    logits: Tensor  # [B, outputs]
    states: list[Tensor]  # [T, D] each, but the last is [B, D]


class Classifier(Part):
    def __init__(
        self, settings: Settings, outputs: int, types: Types, vocabulary: np.ndarray | None = None
    ) -> None:
        super().__init__("classifier")
        self.settings = settings
        self.encoder = Encoder(settings, types, vocabulary)
        # The head is too small to gain from a lower precision, which would round its results.
        self.dense = Linear("head.dense", settings.width, settings.width, "float32", "float32")
        self.logits = Linear("head.logits", settings.width, outputs, "float32", "float32")

    def call(self, batch: Batch, keys: Tensor | None = None) -> Outputs:
        """Dropout is on where `keys`, from `token_keys`, are given."""
        states = self.encoder(batch, keys, True)
        return Outputs(self.head(states[-1], batch, keys), states)

    def head(self, firsts: Tensor, batch: Batch, keys: Tensor | None) -> Tensor:
        settings, keys = self.settings, None if keys is None else ops.take(keys, batch.starts)
        pooled = drop_features(firsts, keys, settings.head_input_dropout, self.dense.name)
        pooled = ACTIVATIONS[settings.head_activation](self.dense(pooled))
        return self.logits(drop_features(pooled, keys, settings.head_dropout, self.logits.name))

    @property
    def named(self) -> dict[str, keras.Variable]:
        return {weight.name: weight for weight in self.weights}

    def load(self, arrays: Arrays) -> None:
        """Empties `arrays` on the way, so that the weights are never held twice."""
        for name, weight in self.named.items():
            weight.assign(np.ascontiguousarray(arrays.pop(name), weight.dtype))

    def arrays(self) -> Arrays:
        return {name: weight.numpy() for name, weight in self.named.items()}
