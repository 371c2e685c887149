"""Describe the job, the machine and the versions, so that a reader can repeat a report."""

import platform
import shlex
from dataclasses import asdict
from datetime import date
from importlib.metadata import version

import psutil

from tfbert import __version__
from tfbert._base.hardware import cpu_has_bfloat16
from tfbert._config.run_config import RunConfig
from tfbert._contracts.job import Job
from tfbert.parity._json import as_stored
from tfbert.parity._report import About, Hardware, JobFacts

_PACKAGES = ("tensorflow", "keras", "keras-hub", "torch", "transformers", "tokenizers", "numpy")


def describe(
    job: Job, given: RunConfig, arguments: list[str], processor: str, threads: int
) -> About:
    """Return a report's facts. `given` is the config before its paths were resolved."""
    # A report is shared, so it names files as the user did.
    given_paths = {"model": given.model, "train": given.train, "eval": given.eval}
    versions = {"tfbert": __version__, "python": platform.python_version()}
    versions |= {package: version(package) for package in _PACKAGES}
    epoch_tokens = float(job.train.tokens.lengths.sum())
    return About(
        date=date.today().isoformat(),
        command=shlex.join(["tfbert", "parity", *arguments]),
        job=JobFacts(
            task=job.spec.task.name,
            train_rows=len(job.train),
            eval_rows=len(job.eval) if job.eval else 0,
            steps=job.steps,
            real_tokens=epoch_tokens * job.steps / job.plan.steps_per_epoch,
        ),
        settings=as_stored(asdict(job.config) | given_paths),
        hardware=Hardware(
            processor=processor,
            cpu_has_bfloat16=cpu_has_bfloat16(),
            threads=threads,
            memory_gib=round(psutil.virtual_memory().total / 2**30),
            system=f"{platform.system()} {platform.machine()}",
        ),
        versions=versions,
    )
