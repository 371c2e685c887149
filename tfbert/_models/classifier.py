"""The encoder under a head that gives logits for each text, or for each token."""

import numpy as np
from keras import ops

from tfbert._data.batching.batch import Batch
from tfbert._families.family import Architecture
from tfbert._models import Tensor
from tfbert._models.dropout import drop_features
from tfbert._models.encoder import Encoder
from tfbert._models.layers import ACTIVATIONS, Linear, Norm, Types
from tfbert._models.network import Network, Stages, State


class Classifier(Network):
    def __init__(
        self,
        settings: Architecture,
        kind: str,
        outputs: int,
        types: Types,
        vocabulary: np.ndarray | None,
    ) -> None:
        super().__init__("classifier")
        self.settings, self.kind, self.outputs, width = settings, kind, outputs, settings.width
        self.cls_only = kind == "text" and not settings.pools_mean
        self.encoder = Encoder(settings, types, vocabulary)
        # The head is too small to gain from a lower precision, which would round its results.
        self.dense = self.norm = None
        if kind == "text" or settings.norm_first:
            self.dense = Linear("head.dense", width, width, Types(), settings)
        if settings.norm_first:
            self.norm = Norm("head.norm", width, settings)
        self.logits = Linear("head.logits", width, outputs, Types(), settings)

    def stages(self, batch: Batch, keys: Tensor | None) -> Stages:
        return self.encoder.stages(batch, keys, self.cls_only) | {
            "head": lambda state: State(self._head(state.hidden, batch, keys))
        }

    def _head(self, hidden: Tensor, batch: Batch, keys: Tensor | None) -> Tensor:
        settings, rate = self.settings, self.settings.head_dropout
        if self.kind == "text":
            keys = None if keys is None else ops.take(keys, batch.starts)
            hidden = hidden if self.cls_only else _slot_means(hidden, batch)
        elif settings.token_head_dropout is not None:
            rate = settings.token_head_dropout
        if self.dense:
            hidden = drop_features(hidden, keys, settings.head_input_dropout, self.dense.name)
            hidden = ACTIVATIONS[settings.head_activation](self.dense(hidden))
        hidden = self.norm(hidden) if self.norm else hidden
        logits = self.logits(drop_features(hidden, keys, rate, self.logits.name))
        if self.kind == "text" and batch.has_windows:  # each window gets its text's mean
            return _means(logits, batch.examples, batch.examples)
        return logits


def _slot_means(hidden: Tensor, batch: Batch) -> Tensor:
    sequence_ids = ops.concatenate([ops.reshape(group, [-1]) for group in batch.sequence_ids])
    return _means(hidden, sequence_ids, ops.arange(ops.shape(batch.starts)[0], dtype="int32"))


def _means(values: Tensor, sequence_ids: Tensor, wanted: Tensor) -> Tensor:
    """For each of `wanted`, the mean of the rows of `values` that it owns."""
    shares = ops.cast(
        ops.equal(ops.expand_dims(wanted, 1), ops.expand_dims(sequence_ids, 0)), "float32"
    )
    return ops.matmul(shares, values) / ops.maximum(ops.sum(shares, axis=1, keepdims=True), 1.0)
