"""The encoder under sentence-transformers' modules. A step has S slots, each with one text."""

import numpy as np
from keras import ops

from tfbert._data.batching.batch import FILLER, Batch
from tfbert._families.architecture import Architecture
from tfbert._families.heads import EMBEDDING
from tfbert._models import Tensor
from tfbert._models.encoder import EncoderStack
from tfbert._models.kernels import MASKED_SCORE
from tfbert._models.layers import Dtypes
from tfbert._models.losses import PLAIN_LOSS, LossOptions, RowLosses, SummedLoss, sum_losses
from tfbert._models.network import Stages, State
from tfbert._models.pooling import unit_length
from tfbert._models.sentence_modules import SentenceNetwork
from tfbert._tasks.similarity import SCALE


class Embedder(SentenceNetwork):
    """Its logits are each slot's vector."""

    head_class = EMBEDDING

    def __init__(
        self, architecture: Architecture, outputs: int, dtypes: Dtypes, used_ids: np.ndarray | None
    ) -> None:
        assert architecture.embedder
        super().__init__("embedder", architecture, architecture.embedder.width)
        self.encoder = EncoderStack(architecture, dtypes, used_ids)
        self.add_modules()

    def stages(self, batch: Batch, dropout_seeds: Tensor | None) -> Stages:
        stages = self.encoder.stages(batch, dropout_seeds, self.cls_only)
        stages["head"] = lambda state: State(self._logits(state.hidden, batch, dropout_seeds))
        return stages

    def _logits(self, hidden: Tensor, batch: Batch, dropout_seeds: Tensor | None) -> Tensor:
        return self.vectors(hidden, batch, dropout_seeds)


class MatchingEmbedder(Embedder):
    def summed_loss(
        self, batch: Batch, logits: Tensor, targets: Tensor, options: LossOptions = PLAIN_LOSS
    ) -> SummedLoss:
        """Each query must pick its positive among the step's positives and negatives."""
        texts, queries, positives = ops.unstack(targets, axis=1)
        is_real = batch.examples != FILLER
        # Another copy of the query, or of any positive that the step gives it, is no negative.
        has_same_query = _equal_pairs(queries, queries) & is_real[None]
        is_known = ops.matmul(
            ops.cast(has_same_query, "float32"), ops.cast(_equal_pairs(positives, texts), "float32")
        )
        is_repeat = (is_known > 0) | _equal_pairs(queries, texts)
        is_positive = _second_texts(batch)
        is_candidate = is_positive | ((is_real & (batch.parts > 0))[None] & ~is_repeat)
        scores = ops.where(is_candidate, SCALE * _cosines(logits), MASKED_SCORE)
        losses = -ops.sum(ops.where(is_positive, ops.log_softmax(scores), 0.0), axis=1)
        return sum_losses(RowLosses(losses), _first_texts(batch))


class CosineEmbedder(Embedder):
    def summed_loss(
        self, batch: Batch, logits: Tensor, targets: Tensor, options: LossOptions = PLAIN_LOSS
    ) -> SummedLoss:
        cosines = ops.sum(ops.where(_second_texts(batch), _cosines(logits), 0.0), axis=1)
        return sum_losses(RowLosses(ops.square(cosines - targets)), _first_texts(batch))


def _cosines(vectors: Tensor) -> Tensor:
    units = unit_length(vectors)
    return ops.matmul(units, ops.transpose(units))


def _equal_pairs(rows: Tensor, columns: Tensor) -> Tensor:
    return ops.equal(rows[:, None], columns[None])


def _first_texts(batch: Batch) -> Tensor:
    return (batch.examples != FILLER) & (batch.parts == 0)


def _second_texts(batch: Batch) -> Tensor:
    """Return a mask, [S, S], of the second text of each slot's example."""
    return _equal_pairs(batch.examples, batch.examples) & (batch.parts == 1)[None]
