"""The encoder under a head that gives logits for each text. Other tasks change only its loss."""

import numpy as np
from keras import ops

from tfbert._data.batching.batch import FILLER, Batch
from tfbert._families.architecture import Architecture
from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._models import Tensor
from tfbert._models.dropout import seeds_at
from tfbert._models.encoder import EncoderStack
from tfbert._models.head import Head
from tfbert._models.layers import Dtypes
from tfbert._models.losses import ClassWeights, RowLosses, cross_entropy
from tfbert._models.network import Network, Stages, State
from tfbert._models.pooling import own_tokens, weighted_means


class Classifier(Network):
    head_class = SEQUENCE_CLASSIFICATION

    def __init__(
        self, architecture: Architecture, outputs: int, dtypes: Dtypes, used_ids: np.ndarray | None
    ) -> None:
        super().__init__("classifier", architecture, outputs)
        layers = architecture.heads[self.head_class]
        self.cls_only = layers.pooling == "first"
        self.encoder = EncoderStack(architecture, dtypes, used_ids)
        self.head = Head(architecture, layers, outputs)

    def stages(self, batch: Batch, dropout_seeds: Tensor | None) -> Stages:
        stages = self.encoder.stages(batch, dropout_seeds, self.cls_only)
        stages["head"] = lambda state: State(self._logits(state.hidden, batch, dropout_seeds))
        return stages

    def row_losses(self, logits: Tensor, targets: Tensor, class_weights: ClassWeights) -> RowLosses:
        return cross_entropy(logits, targets, class_weights)

    def counted_rows(self, batch: Batch, targets: Tensor) -> Tensor:
        is_example = batch.examples != FILLER
        if batch.has_parts:  # a text in several windows counts once
            return is_example & (batch.parts == 0)
        return is_example

    def _logits(self, hidden: Tensor, batch: Batch, dropout_seeds: Tensor | None) -> Tensor:
        slot_seeds = seeds_at(dropout_seeds, batch.starts)
        pooled = hidden if self.cls_only else weighted_means(hidden, own_tokens(batch))
        logits = self.head(pooled, slot_seeds)
        if batch.has_parts:  # each window gets its text's mean
            return weighted_means(logits, ops.equal(batch.examples[:, None], batch.examples))
        return logits
