"""The encoder and decoder, with a loss for each token of the target."""

import numpy as np

from tfbert._data.batching.batch import Batch
from tfbert._families.architecture import Architecture
from tfbert._families.weights import TOKEN_TABLE, Arrays
from tfbert._models import Tensor
from tfbert._models.encoder_decoder import EncoderDecoder
from tfbert._models.kernels import current_kernels
from tfbert._models.layers import Dtypes, Linear
from tfbert._models.losses import ClassWeights, RowLosses, cross_entropy
from tfbert._models.network import Stages, State


class TextGenerator(EncoderDecoder):
    def __init__(
        self, architecture: Architecture, outputs: int, dtypes: Dtypes, used_ids: np.ndarray | None
    ) -> None:
        vocab_size = architecture.embeddings.vocab_size
        super().__init__(architecture, vocab_size, dtypes, used_ids=None)
        self.precision = dtypes.matmul
        self.logits = None
        # A model that only predicts keeps a cast copy of a tied table.
        if not self.decoder.is_tied or dtypes.kernel != "float32":
            self.logits = Linear(
                "head.logits", architecture.width, vocab_size, dtypes, False, transposed=True
            )

    @classmethod
    def add_tied_arrays(cls, arrays: Arrays) -> None:
        arrays.setdefault("head.logits.kernel", arrays[TOKEN_TABLE])

    def stages(self, batch: Batch, dropout_seeds: Tensor | None) -> Stages:
        stages = super().stages(batch, dropout_seeds)
        return stages | {"head": lambda state: State(self.project(state.hidden))}

    def project(self, hidden: Tensor) -> Tensor:
        """Return the vocabulary's logits for the decoder's last hidden states."""
        scale = self.architecture.width**-0.5 if self.decoder.scales_output else 1
        hidden = hidden * np.float32(scale)
        if self.logits:
            return self.logits(hidden)
        table = self.encoder.embeddings.tokens.table
        return current_kernels().linear(hidden, table, None, self.precision, transposed=True)

    def row_losses(self, logits: Tensor, targets: Tensor, class_weights: ClassWeights) -> RowLosses:
        return cross_entropy(logits, targets, class_weights)

    def counted_rows(self, batch: Batch, targets: Tensor) -> Tensor:
        return targets >= 0
