"""tfbert's training step, as one side of a benchmark."""

from collections.abc import Callable
from itertools import islice

from benchmarks.timing import seconds_of_each
from tfbert._contracts.job import Job
from tfbert._engine.runtime import choose_runtime
from tfbert._engine.training.trainer import Trainer
from tfbert.parity._sides.our_trace import endless_steps

TimeSteps = Callable[[int], list[float]]  # trains so many more steps, and gives the seconds of each


def tfbert_steps(job: Job, device: str, precision: str) -> TimeSteps:
    trainer = Trainer(job, choose_runtime(device, precision, "auto"), job.spec.tensors(seed=0))
    steps = endless_steps(trainer)
    return lambda count: seconds_of_each(
        lambda step: trainer.step(step)["loss"].numpy(), islice(steps, count)
    )
