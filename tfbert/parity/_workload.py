"""The examples on which the speed stage times tfbert and its rivals."""

import math
from dataclasses import dataclass

import numpy as np

from tfbert._contracts.job import Job
from tfbert._families.heads import Axis
from tfbert.parity._cost import Estimate
from tfbert.parity._rivals import Rival
from tfbert.parity._sampling import in_batches, into_rounds, sample_batches, sample_rows
from tfbert.parity._spec import Batches
from tfbert.parity._workspace import variant_batches

_LEAST_PREDICTED_BATCHES = 4
_GENERATED_TEXTS = 192  # with fewer, a race would time only the start and end of generation


@dataclass(frozen=True, kw_only=True)
class Workload:
    """A sample of the job. A rival that is not tuned is slow, so it gets only a part of it."""

    job: Job
    estimate: Estimate
    grouped_epoch: Batches  # a whole epoch, grouped by length as PyTorch's Trainer does
    grouped_rounds: list[Batches]  # a sample of those batches, by round
    rows: list[int]  # the sample's examples
    our_batches: Batches  # the same examples, in tfbert's steps
    predicted_rows: list[int]

    def training_rounds(self, rival: Rival) -> list[Batches]:
        """Return the batches on which a rival trains in each round."""
        if rival.is_tuned:
            return self.grouped_rounds
        pace = self.estimate.pace
        steps = pace.steps(self.estimate.step(rival), most=len(self.our_batches) // pace.rounds)
        return [self.our_batches[i * steps : (i + 1) * steps] for i in range(pace.rounds)]

    def largest_batch(self) -> list[int]:
        """Return the batch of the grouped epoch that has the most tokens when padded."""
        lengths = self.job.train.tokens.lengths
        return max(self.grouped_epoch, key=lambda batch: len(batch) * lengths[batch].max())

    def prediction_rows(self, rival: Rival) -> list[int]:
        """Return the rows that a rival and tfbert predict in every round."""
        if rival.is_tuned:
            return self.predicted_rows
        batch_size = self.job.plan.batch_size
        most = len(self.predicted_rows) // batch_size
        batches = self.estimate.pace.steps(self.estimate.prediction_step(rival), most=most)
        return sample_rows(self.job.train.tokens.lengths, batches * batch_size)


def choose_workload(job: Job, estimate: Estimate, grouped_epoch: Batches) -> Workload:
    pace = estimate.pace
    # Two steps at least, so that each round has a short batch and a long one.
    steps_per_round = pace.steps(estimate.step(), least=2)
    sample = sample_batches(grouped_epoch, job.train.tokens.lengths, pace.rounds * steps_per_round)
    rows = [row for batch in sample for row in batch]
    return Workload(
        job=job,
        estimate=estimate,
        grouped_epoch=grouped_epoch,
        grouped_rounds=into_rounds(sample, pace.rounds),
        rows=rows,
        our_batches=variant_batches(job, {"max_steps": len(sample)}, rows),
        predicted_rows=_rows_to_predict(job, estimate),
    )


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
