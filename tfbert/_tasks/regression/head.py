"""A classifier whose logits are the predicted numbers."""

from keras import ops

from tfbert._models import Tensor
from tfbert._models.losses import ClassWeights, RowLosses
from tfbert._tasks.classification.head import Classifier


class Regressor(Classifier):
    def row_losses(self, logits: Tensor, targets: Tensor, class_weights: ClassWeights) -> RowLosses:
        return RowLosses(ops.mean(ops.square(logits - targets), axis=-1))
