"""An embedder with one more dense layer, which gives the logits."""

import numpy as np

from tfbert._data.batching.batch import Batch
from tfbert._families.architecture import Architecture
from tfbert._models import Tensor
from tfbert._models.layers import FLOAT32, Dtypes, Linear
from tfbert._tasks.classification.head import Classifier
from tfbert._tasks.embedding.head import Embedder
from tfbert._tasks.multilabel.head import MultilabelClassifier


class FewShotClassifier(Embedder):
    row_losses = Classifier.row_losses
    counted_rows = Classifier.counted_rows

    def __init__(
        self, architecture: Architecture, outputs: int, dtypes: Dtypes, used_ids: np.ndarray | None
    ) -> None:
        super().__init__(architecture, outputs, dtypes, used_ids)
        width = self.outputs
        self.logits = Linear("head.logits", width, outputs, FLOAT32, has_bias=True)
        self.outputs = outputs

    def _logits(self, hidden: Tensor, batch: Batch, dropout_seeds: Tensor | None) -> Tensor:
        return self.logits(self.vectors(hidden, batch, dropout_seeds))


class FewShotTagger(FewShotClassifier):
    row_losses = MultilabelClassifier.row_losses
    losses_of_even_targets = MultilabelClassifier.losses_of_even_targets
