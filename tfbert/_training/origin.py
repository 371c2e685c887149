"""What a run began from, so that a resume can tell whether it is still the same run."""

import json
import os
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from tfbert import __version__
from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._base.files import to_json, user_path, write_text
from tfbert._base.workers import Workers
from tfbert._config.run_config import (
    DATA,
    FITTING,
    LOGGING,
    READING,
    RULES,
    RunConfig,
    make_config,
    over_stored_run,
    read_settings,
    require_format,
    with_its_own_rules,
)
from tfbert._families.weights import Arrays, checksum_of
from tfbert._memory.plan import MemoryPlan
from tfbert._specs.job import Job
from tfbert._training.run_folder import RunFolder

FORMAT_VERSION = 1
STARTING_MODEL = "the starting model"
# These leave the result alone, or name a source that is compared by its contents.
_FREE_TO_CHANGE = (*LOGGING, *FITTING, "model", "revision", "teacher", *DATA, *READING)
_FIX = "Put that back to go on, or start a new run with another --out."


@dataclass(frozen=True)
class Origin:
    digests: dict[str, str]  # by the words for each source
    memory: MemoryPlan

    @classmethod
    def read(cls, folder: RunFolder) -> Self | None:
        path = folder.checkpoints / "origin.json"
        try:
            saved = dict(json.loads(path.read_bytes()))
            require_format(saved["format_version"], FORMAT_VERSION, path)
            return cls(dict(saved["digests"]), MemoryPlan(**saved["memory"]))
        except (OSError, ValueError, KeyError, TypeError):
            if any(folder.checkpoints.glob("*")):
                warn(f"{path} is damaged, so the data and the model cannot be checked for changes.")
            return None

    def write(self, folder: RunFolder) -> None:
        saved = to_json({"format_version": FORMAT_VERSION, **asdict(self)}, indent=2)
        write_text(folder.checkpoints / "origin.json", saved + "\n")

    def require_same(self, digests: dict[str, str], folder: RunFolder) -> None:
        changed = [name for name, old in self.digests.items() if digests.get(name) != old]
        if changed:
            raise TfbertError(
                f"cannot resume {folder.path}: {' and '.join(changed)} changed. {_FIX}"
            )


def resumed_settings(
    out: str | os.PathLike[str] | None,
    overwrite: bool,
    file: str | os.PathLike[str] | None,
    settings: dict[str, Any],
    workers: Workers,
) -> dict[str, Any]:
    """The given settings, over those of the chief's run."""
    if overwrite:
        raise TfbertError("--resume goes on with a run, and --overwrite replaces it. Give one.")
    if not out:
        raise TfbertError("--resume needs the run's folder. Give it with --out.")
    with workers.together():
        given = read_settings(file) | settings
        path = RunFolder(user_path(out)).config
        stored = read_settings(path if workers.is_chief and path.exists() else None)
    stored = workers.from_chief(stored)
    if not stored and "model" not in given:
        raise TfbertError(f"{out} holds no run to resume. Check --out, or give the run's settings.")
    return over_stored_run(stored, given)


def require_same_settings(now: RunConfig, folder: RunFolder) -> None:
    before = make_config(None, with_its_own_rules(read_settings(folder.config)))
    changes = [
        f"{name} was {getattr(before, name)!r} and is now {getattr(now, name)!r}"
        for name in RULES
        if name not in _FREE_TO_CHANGE and getattr(before, name) != getattr(now, name)
    ]
    if changes:
        raise TfbertError(f"cannot resume {folder.path}: {'; '.join(changes)}. {_FIX}")


def require_same_job(config: RunConfig, digests: dict[str, str], workers: Workers) -> None:
    own = {name: repr(getattr(config, name)) for name in RULES if name not in _FREE_TO_CHANGE}
    chief, *others = workers.gather(own | {"the version of tfbert": __version__} | digests)
    for rank, other in enumerate(others, start=1):
        changes = [
            name if name in digests else f"{name} ({other.get(name)}, not {value})"
            for name, value in chief.items()
            if other.get(name) != value
        ]
        if changes:
            raise TfbertError(
                f"worker {rank} differs from the chief in {', '.join(changes)}. Give every worker "
                "the same settings, data and model."
            )


def digests_of(job: Job, tensors: Arrays) -> dict[str, str]:
    config = json.dumps(job.spec.checkpoint.config, sort_keys=True).encode()
    new = job.spec.new_names()  # which follow from the data and the seed
    checksum = checksum_of((tensors[name] for name in sorted(tensors.keys() - set(new))), config)
    labels = repr(job.spec.task.labels.names)
    train = job.train
    if job.teacher:
        train = replace(train, targets=np.empty(0), soft_targets=None)
        labels += job.teacher.digest
    return {
        "the training data": train.digest(labels),
        "the eval data": job.eval.digest() if job.config.eval and job.eval else "",
        STARTING_MODEL: checksum,
        "the teacher": job.teacher.weights_digest if job.teacher else "",
        "the loss function": job.code.loss_name,
    }
