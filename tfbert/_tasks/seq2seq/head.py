"""The encoder and decoder, with a loss for each token of the target."""

from tfbert._data.batching.batch import Batch
from tfbert._models import Tensor
from tfbert._models.encoder_decoder import EncoderDecoder
from tfbert._models.losses import ClassWeights, RowLosses, cross_entropy


class TextGenerator(EncoderDecoder):
    def row_losses(self, logits: Tensor, targets: Tensor, class_weights: ClassWeights) -> RowLosses:
        return cross_entropy(logits, targets, class_weights)

    def counted_rows(self, batch: Batch, targets: Tensor) -> Tensor:
        return targets >= 0
