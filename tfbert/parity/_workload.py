"""The examples on which the speed stage times tfbert and its baselines."""

import math

import numpy as np

from tfbert._contracts.job import Job
from tfbert._families.heads import Axis
from tfbert.parity._baselines import Baseline
from tfbert.parity._cost import Estimate
from tfbert.parity._sampling import in_batches, into_rounds, sample_batches, sample_rows
from tfbert.parity._spec import RowBatches
from tfbert.parity._workspace import variant_batches

_LEAST_PREDICTED_BATCHES = 4
_GENERATED_TEXTS = 192  # with fewer, only the start and end of generation would be timed


class Workload:
    """A sample of the job. A baseline that is not tuned is slow, so it gets only a part of it."""

    def __init__(self, estimate: Estimate, grouped_epoch: RowBatches) -> None:
        """`grouped_epoch` is a whole epoch, grouped by length as PyTorch's Trainer does."""
        self.job = estimate.job
        self.estimate = estimate
        self.grouped_epoch = grouped_epoch
        pace = estimate.pace
        # Two steps at least, so that each round has a short batch and a long one.
        steps = pace.rounds * pace.steps(estimate.step(), least=2)
        sample = sample_batches(grouped_epoch, self.job.train.tokens.lengths, steps)
        self.rows = [row for batch in sample for row in batch]
        self.predicted_rows = _rows_to_predict(self.job, estimate)
        self._grouped_rounds = into_rounds(sample, pace.rounds)
        self._our_batches = variant_batches(self.job, {"max_steps": len(sample)}, self.rows)

    def training_rounds(self, baseline: Baseline) -> list[RowBatches]:
        """Return the batches on which a baseline trains in each round."""
        if baseline.is_tuned:
            return self._grouped_rounds
        pace = self.estimate.pace
        steps = pace.steps(self.estimate.step(baseline), most=len(self._our_batches) // pace.rounds)
        return [self._our_batches[i * steps : (i + 1) * steps] for i in range(pace.rounds)]

    def largest_batch(self) -> list[int]:
        """Return the batch of the grouped epoch that has the most tokens when padded."""
        lengths = self.job.train.tokens.lengths
        return max(self.grouped_epoch, key=lambda batch: len(batch) * lengths[batch].max())

    def prediction_rows(self, baseline: Baseline) -> list[int]:
        """Return the rows that a baseline and tfbert predict in every round."""
        if baseline.is_tuned:
            return self.predicted_rows
        batch_size = self.job.plan.batch_size
        most = len(self.predicted_rows) // batch_size
        batches = self.estimate.pace.steps(self.estimate.prediction_step(baseline), most=most)
        return sample_rows(self.job.train.tokens.lengths, batches * batch_size)


def _rows_to_predict(job: Job, estimate: Estimate) -> list[int]:
    lengths = job.train.tokens.lengths
    batch_size = job.plan.batch_size
    if job.spec.task.head.axis is Axis.TARGET_TOKEN:
        count = math.ceil(_GENERATED_TEXTS / batch_size)
    else:
        count = estimate.pace.steps(estimate.prediction_step(), least=_LEAST_PREDICTED_BATCHES)
    sorted_batches = in_batches(np.argsort(lengths, kind="stable"), batch_size)
    rows = np.ravel(sample_batches(sorted_batches, lengths, count))
    # tfbert predicts a repeated text once, which would flatter its rate.
    distinct, _ = job.train.tokens.take(rows).distinct()
    rows = rows[distinct]
    return np.random.default_rng(0).permutation(rows).tolist()
