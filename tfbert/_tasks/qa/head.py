"""Two logits for each token: that the answer starts there, and that it ends there."""

from keras import ops

from tfbert._data.batching.batch import FILLER, Batch
from tfbert._families.heads import QUESTION_ANSWERING
from tfbert._models import Tensor
from tfbert._models.kernels import MASKED_SCORE
from tfbert._models.losses import PLAIN_LOSS, LossOptions, RowLosses, SummedLoss, sum_losses
from tfbert._models.pooling import own_tokens
from tfbert._tasks.qa.preprocessor import ENDS_ANSWER, STARTS_ANSWER
from tfbert._tasks.tagging.head import Tagger


class AnswerFinder(Tagger):
    head_class = QUESTION_ANSWERING

    def summed_loss(
        self, batch: Batch, logits: Tensor, targets: Tensor, options: LossOptions = PLAIN_LOSS
    ) -> SummedLoss:
        """Each window has a softmax over its own tokens, for the start and for the end."""
        is_own = own_tokens(batch)
        losses = 0.0
        for column, bit in enumerate((STARTS_ANSWER, ENDS_ANSWER)):
            log_shares = ops.log_softmax(ops.where(is_own, logits[None, :, column], MASKED_SCORE))
            is_target = is_own & (ops.bitwise_and(targets, bit) > 0)[None]
            losses -= ops.sum(ops.where(is_target, log_shares, 0.0), axis=1) / 2
        return sum_losses(RowLosses(losses), batch.examples != FILLER)
