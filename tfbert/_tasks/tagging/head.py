"""The encoder under a head that gives logits for each token."""

import numpy as np

from tfbert._data.batching.batch import Batch
from tfbert._families.architecture import Architecture
from tfbert._families.heads import TOKEN_CLASSIFICATION
from tfbert._models import Tensor
from tfbert._models.encoder import EncoderStack
from tfbert._models.head import Head
from tfbert._models.layers import Dtypes
from tfbert._models.losses import ClassWeights, RowLosses, cross_entropy
from tfbert._models.network import Network, Stages, State


class Tagger(Network):
    head_class = TOKEN_CLASSIFICATION

    def __init__(
        self, architecture: Architecture, outputs: int, dtypes: Dtypes, used_ids: np.ndarray | None
    ) -> None:
        super().__init__("classifier", architecture, outputs)
        self.encoder = EncoderStack(architecture, dtypes, used_ids)
        self.head = Head(architecture, architecture.heads[self.head_class], outputs)

    def stages(self, batch: Batch, dropout_seeds: Tensor | None) -> Stages:
        stages = self.encoder.stages(batch, dropout_seeds)
        stages["head"] = lambda state: State(self.head(state.hidden, dropout_seeds))
        return stages

    def row_losses(self, logits: Tensor, targets: Tensor, class_weights: ClassWeights) -> RowLosses:
        return cross_entropy(logits, targets, class_weights)

    def counted_rows(self, batch: Batch, targets: Tensor) -> Tensor:
        return targets >= 0
