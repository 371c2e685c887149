"""A classifier with one logit, and a cross-entropy against the relevance."""

from keras import ops

from tfbert._models import Tensor
from tfbert._models.losses import ClassWeights, RowLosses
from tfbert._tasks.classification.head import Classifier


class Ranker(Classifier):
    def row_losses(self, logits: Tensor, targets: Tensor, class_weights: ClassWeights) -> RowLosses:
        return RowLosses(ops.binary_crossentropy(targets[:, 0], logits[:, 0], from_logits=True))
