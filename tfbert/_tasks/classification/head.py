"""The encoder under a head that gives logits for each text. Other tasks change only its loss."""

import numpy as np
from keras import ops

from tfbert._data.batching.batch import FILLER, Batch
from tfbert._families.architecture import Architecture
from tfbert._families.embedder import POOLING_OF_HEAD
from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._models import Tensor
from tfbert._models.dropout import seeds_at
from tfbert._models.encoder import EncoderStack
from tfbert._models.encoder_decoder import EncoderDecoder
from tfbert._models.head import Head
from tfbert._models.layers import Dtypes
from tfbert._models.losses import ClassWeights, RowLosses, cross_entropy
from tfbert._models.network import Stages, State
from tfbert._models.pooling import pooled, weighted_means
from tfbert._models.sentence_modules import Dense, SentenceNetwork


class Classifier(SentenceNetwork):
    head_class = SEQUENCE_CLASSIFICATION

    def __init__(
        self, architecture: Architecture, outputs: int, dtypes: Dtypes, used_ids: np.ndarray | None
    ) -> None:
        super().__init__("classifier", architecture, outputs)
        if architecture.decoder:
            self.encoder_decoder = EncoderDecoder(architecture, outputs, dtypes, used_ids)
        else:
            self.encoder = EncoderStack(architecture, dtypes, used_ids)
        if architecture.embedder:
            self.add_modules()
            self.scorer = Dense("head.logits", architecture.embedder.classifier(outputs))
        else:
            self.head = Head(architecture, architecture.heads[self.head_class], outputs)

    def stages(self, batch: Batch, dropout_seeds: Tensor | None) -> Stages:
        if self.architecture.decoder:
            stages = self.encoder_decoder.stages(batch, dropout_seeds)
        else:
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
        if self.architecture.embedder:
            logits = self.scorer(self.vectors(hidden, batch, dropout_seeds))
        else:
            pooling = POOLING_OF_HEAD[self.head.description.pooling]
            vectors = hidden if self.cls_only else pooled(hidden, batch, pooling, skipped_tokens=0)
            logits = self.head(vectors, seeds_at(dropout_seeds, batch.starts))
        if batch.has_parts:  # each window gets its text's mean
            return weighted_means(logits, ops.equal(batch.examples[:, None], batch.examples))
        return logits
