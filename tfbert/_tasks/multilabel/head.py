"""A classifier in which each label is a yes or no of its own."""

from keras import ops

from tfbert._models import Tensor
from tfbert._models.losses import ClassWeights, RowLosses
from tfbert._tasks.classification.head import Classifier


class MultilabelClassifier(Classifier):
    def row_losses(self, logits: Tensor, targets: Tensor, class_weights: ClassWeights) -> RowLosses:
        shares = ops.cast(targets, "float32")
        losses = ops.binary_crossentropy(shares, logits, from_logits=True)
        if class_weights is not None and targets.dtype == "bool":  # PyTorch's pos_weight
            losses *= ops.where(targets, class_weights, 1.0)
        elif class_weights is not None:  # the same, for probabilities
            losses += (class_weights - 1) * shares * ops.softplus(-logits)
        return RowLosses(ops.mean(losses, axis=-1))

    def losses_of_even_targets(self, logits: Tensor, class_weights: ClassWeights) -> Tensor:
        all_on = ops.ones_like(logits, "bool")
        on, off = (self.row_losses(logits, is_on, class_weights) for is_on in (all_on, ~all_on))
        return (on.losses + off.losses) / 2
