"""What the stages share: the job, its files, and the way to start a side on it."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import save_file

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._contracts.job import Job
from tfbert._contracts.save import save_model
from tfbert._data.batching.batch import FILLER
from tfbert.parity._process import SideProcess
from tfbert.parity._spec import Overrides, RowBatches, Spec

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)


@dataclass(frozen=True)
class Workspace:
    job: Job
    logs: Path  # a folder, with a file for each side
    work: Path  # a folder that is removed at the end
    threads: int

    @property
    def spec(self) -> Spec:
        job = self.job
        task = job.spec.task
        checkpoint = job.spec.checkpoint
        return Spec(
            work=str(self.work),
            checkpoint=str(checkpoint.folder if checkpoint.is_native else self._converted),
            config=asdict(job.config),
            problem_type=task.problem_type,
            reference=task.reference,
            takes_float16=job.spec.takes_float16,
            cls_only=job.spec.cls_only,
            outputs=len(task.labels),
            steps=job.steps,
            text_to_fill=job.preprocessor.text_to_fill,
            threads=self.threads,
            class_weights=None if job.class_weights is None else job.class_weights.tolist(),
        )

    def write_inputs(self) -> None:
        """Write what the baselines read: texts, targets, and a checkpoint for transformers."""
        job = self.job
        if job.spec.task.labels_whole_texts and job.spec.architecture.embedder:
            raise TfbertError(
                f"{job.config.model} is a cross-encoder made of modules, for which parity has no "
                "PyTorch side. Choose another model."
            )
        for name, split in (("train", job.train), ("eval", job.eval)):
            if split:
                columns = {str(i): column.take(split.rows) for i, column in enumerate(split.source)}
                pq.write_table(pa.table(columns), self.work / f"{name}.parquet")
        targets = pa.table({"0": job.train.reference_targets()})
        pq.write_table(targets, self.work / "targets.parquet")

        checkpoint = job.spec.checkpoint
        if not checkpoint.is_native:
            warn(
                f"transformers cannot load {checkpoint.source} as tfbert does, so PyTorch "
                "gets tfbert's conversion of it, and that conversion is not checked."
            )
            self.save_model(self._converted, seed=0)

    def save_model(self, folder: Path, seed: int) -> None:
        """Write the model as it is before training, with a head that `seed` draws."""
        job = self.job
        save_model(folder, job.spec, job.spec.tensors(seed), job.preprocessor, job.inference_config)

    def write_head(self, seed: int) -> str:
        """Write the head's first weights, and return the file's path.

        They are the only weights that PyTorch takes from tfbert. It loads the rest by itself.
        """
        path = self.work / f"head-{seed}.safetensors"
        save_file(self.job.spec.tensors(seed, only_head=True), path)
        return str(path)

    def start(self, name: str, **environment: str) -> SideProcess:
        """Start tfbert or a baseline in a child process."""
        spec_path = self.spec.write(self.work / "spec.json")
        threads = dict.fromkeys(_THREAD_VARIABLES, str(self.threads))
        return SideProcess(name, spec_path, self.logs / f"{name}.log", environment | threads)

    @property
    def _converted(self) -> Path:
        return self.work / "converted"


def job_variant(job: Job, settings: Overrides, rows: list[int] | None = None) -> Job:
    """Return the job with other settings, on some or all of its training rows.

    The variant trains every step and keeps the last, as PyTorch's side does.
    """
    config = replace(job.config, early_stopping=None, keep_best=False, **settings)
    spec = replace(job.spec, checkpoint=job.spec.checkpoint.with_dropout(config.dropout))
    train = job.train if rows is None else job.train.take(np.array(rows))
    return replace(job, config=config, spec=spec, train=train.repeatable())


def variant_batches(job: Job, settings: Overrides, rows: list[int] | None = None) -> RowBatches:
    """Return every step of `job_variant(job, settings, rows)`, as rows of `job`."""
    variant = job_variant(job, settings, rows)
    original_rows = np.arange(len(job.train)) if rows is None else np.array(rows)
    batches = []
    for epoch in range(math.ceil(variant.steps / variant.plan.steps_per_epoch)):
        for examples in variant.plan.epoch(epoch).examples:
            batches.append(original_rows[examples[examples != FILLER]].tolist())
    return batches[: variant.steps]
