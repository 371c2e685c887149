"""Logits over the vocabulary, from the token table itself, at the masked positions alone."""

import numpy as np

from tfbert._data.batching.batch import Batch
from tfbert._families.architecture import Architecture
from tfbert._families.heads import MASKED_LM
from tfbert._models import Tensor
from tfbert._models.encoder import EncoderStack
from tfbert._models.kernels import current_kernels
from tfbert._models.layers import ACTIVATIONS, FLOAT32, BuiltLayer, Dtypes, Linear, Normalization
from tfbert._models.losses import ClassWeights, RowLosses, cross_entropy
from tfbert._models.network import Network, Stages, State


class _Bias(BuiltLayer):
    def __init__(self, name: str, size: int) -> None:
        super().__init__(name)
        self.bias = self.weight("bias", size)


class MaskFiller(Network):
    head_class = MASKED_LM

    def __init__(
        self, architecture: Architecture, outputs: int, dtypes: Dtypes, used_ids: np.ndarray | None
    ) -> None:
        embeddings = architecture.embeddings
        super().__init__("masked_lm", architecture, embeddings.vocab_size)
        dense = architecture.heads[MASKED_LM].dense
        assert dense
        self.activation = dense.activation
        self.precision = dtypes.matmul
        self.encoder = EncoderStack(architecture, dtypes, used_ids=None)
        self.dense = Linear(
            "head.dense", architecture.width, embeddings.width, FLOAT32, dense.has_bias
        )
        self.norm = Normalization("head.norm", embeddings.width, architecture.norm)
        self.words = _Bias("head.words", embeddings.vocab_size)

    def stages(self, batch: Batch, dropout_seeds: Tensor | None) -> Stages:
        stages = self.encoder.stages(batch, dropout_seeds, is_partial=batch.has_masked_positions)
        return stages | {"head": lambda state: State(self.logits_of(state.hidden))}

    def logits_of(self, hidden: Tensor) -> Tensor:
        hidden = self.norm(ACTIVATIONS[self.activation](self.dense(hidden)))
        table = self.encoder.embeddings.tokens.table
        return current_kernels().linear(
            hidden, table, self.words.bias, self.precision, transposed=True
        )

    def row_losses(self, logits: Tensor, targets: Tensor, class_weights: ClassWeights) -> RowLosses:
        return cross_entropy(logits, targets, class_weights)

    def counted_rows(self, batch: Batch, targets: Tensor) -> Tensor:
        return targets >= 0
