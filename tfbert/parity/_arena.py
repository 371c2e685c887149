"""What the stages share: the job, its files, and the way to start a contender on it."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import save_file

from tfbert._base.console import warn
from tfbert._data.batching.batch import FILLER
from tfbert._specs.job import Job
from tfbert._specs.save import save_model
from tfbert.parity._spec import Spec
from tfbert.parity._worker import Worker

Batches = list[list[int]]  # each step's rows of the training part


@dataclass(frozen=True)
class Arena:
    job: Job
    out: Path
    work: Path  # is removed at the end
    threads: int

    def write_data(self) -> None:
        for name, part in (("train", self.job.train), ("eval", self.job.eval)):
            if part:
                columns = {str(i): column.take(part.rows) for i, column in enumerate(part.source)}
                pq.write_table(pa.table(columns), self.work / f"{name}.parquet")
        targets = pa.table({"0": self.job.train.targets.tolist()})
        pq.write_table(targets, self.work / "targets.parquet")
        if not (start := self.job.spec).checkpoint.is_native:
            warn(
                f"transformers cannot load {start.checkpoint.source} as tfbert does, so PyTorch "
                "gets tfbert's conversion of it, and that conversion is not checked."
            )
            save_model(self.work / "converted", start, start.tensors(0), self.job.usage)

    @property
    def spec(self) -> Spec:
        job, task, checkpoint = self.job, self.job.spec.task, self.job.spec.checkpoint
        return Spec(
            work=str(self.work),
            checkpoint=str(checkpoint.folder if checkpoint.is_native else self.work / "converted"),
            config=asdict(job.config),
            problem_type=task.problem_type,
            head=task.head,
            cls_only=task.head == "text" and not checkpoint.settings.pools_mean,
            outputs=len(task.labels),
            steps=job.steps,
            threads=self.threads,
            class_weights=None if job.class_weights is None else job.class_weights.tolist(),
        )

    def start(self, name: str, **environment: str) -> Worker:
        spec = self.spec.write(self.work / "spec.json")
        return Worker(name, spec, self.out / "logs" / f"{name}.log", self.threads, **environment)

    def write_head(self, seed: int) -> str:
        """The only weights that PyTorch takes from tfbert. It loads the rest by itself."""
        start, path = self.job.spec, self.work / f"head-{seed}.safetensors"
        save_file(start.tensors(seed, only_head=True), path)
        return str(path)


def varied(job: Job, rows: list[int] | None, settings: dict[str, Any]) -> Job:
    """The job on some of its training rows, with other settings and the same held-out part."""
    config = replace(job.config, early_stopping=None, keep_best=False, **settings)
    start = replace(job.spec, checkpoint=job.spec.checkpoint.with_dropout(config.dropout))
    train = job.train if rows is None else job.train.take(np.array(rows))
    return replace(job, config=config, spec=start, train=train)


def batches_of(job: Job, rows: list[int] | None = None) -> Batches:
    """Every step of a job that `varied` made from `rows`."""
    places = np.arange(len(job.train)) if rows is None else np.array(rows)
    epochs = range(-(-job.steps // job.plan.steps_per_epoch))
    steps = (step for epoch in epochs for step in job.plan.epoch(epoch).examples)
    return [places[step[step != FILLER]].tolist() for step in steps][: job.steps]
