"""What a run began from, so that a resume can tell whether it is still the same run."""

import json
import os
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._base.files import to_json, user_path, write_text
from tfbert._base.options import option
from tfbert._base.stored_formats import stamped, upgraded
from tfbert._base.workers import Workers
from tfbert._config.config_files import StoredRun, begun_run, read_settings
from tfbert._config.run_config import RULES, RunConfig
from tfbert._contracts.job import Job
from tfbert._families.weights import Arrays, checksum_of
from tfbert._memory.plan import MemoryPlan
from tfbert._settings.shared import DATA, LOGGING, MEMORY, READING
from tfbert._training.run_folder import RunFolder

_FILE = "origin.json"
STARTING_MODEL = "the starting model"
# These leave the result alone, or name a source that is compared by its contents.
FREE_TO_CHANGE = (*LOGGING, *MEMORY, "model", "revision", "teacher", *DATA, *READING)


@dataclass(frozen=True)
class Fingerprint:
    digests: dict[str, str]  # by the name that messages give each source
    memory: MemoryPlan

    @classmethod
    def read(cls, folder: RunFolder) -> Self | None:
        path = folder.checkpoints / _FILE
        try:
            saved = upgraded(dict(json.loads(path.read_bytes())), path)
            return cls(dict(saved["digests"]), MemoryPlan(**saved["memory"]))
        except (OSError, ValueError, KeyError, TypeError):
            if any(folder.checkpoints.glob("*")):
                warn(f"{path} is damaged, so the data and the model cannot be checked for changes.")
            return None

    def write(self, folder: RunFolder) -> None:
        saved = to_json(stamped(asdict(self)), indent=2)
        write_text(folder.checkpoints / _FILE, saved + "\n")


def resumed_settings(
    out: str | os.PathLike[str] | None,
    overwrite: bool,
    file: str | os.PathLike[str] | None,
    settings: dict[str, Any],
    workers: Workers,
) -> dict[str, Any]:
    """Return the settings of the chief's stored run, overridden by those that are given."""
    if overwrite:
        raise TfbertError(
            f"{option('resume', True)} continues a run, and {option('overwrite', True)} "
            "replaces it. Give one."
        )
    if not out:
        raise TfbertError(
            f"{option('resume', True)} needs the run's folder. Give it with {option('out')}."
        )
    with workers.together():
        given = read_settings(file) | settings
        path = RunFolder(user_path(out)).config
        own = StoredRun.read(path) if workers.is_chief else None
    stored = StoredRun(*workers.from_chief(own))
    if not stored.settings and "model" not in given:
        raise TfbertError(
            f"{out} holds no run to resume. Check {option('out')}, or give the run's settings."
        )
    return stored.under(given)


def _require_same_settings(now: RunConfig, folder: RunFolder) -> None:
    before = begun_run(folder.config, {})
    changes = [
        f"{name} was {getattr(before, name)!r} and is now {getattr(now, name)!r}"
        for name in RULES
        if name not in FREE_TO_CHANGE and getattr(before, name) != getattr(now, name)
    ]
    if changes:
        raise _cannot_resume(folder, "; ".join(changes))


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


def _cannot_resume(folder: RunFolder, changes: str) -> TfbertError:
    return TfbertError(
        f"cannot resume {folder.name}: {changes}. Put that back, or start a new run with another "
        f"{option('out')}."
    )


def checked_fingerprint(
    config: RunConfig, folder: RunFolder, digests: dict[str, str]
) -> Fingerprint | None:
    """Return the stored fingerprint, or raise if the settings, data or model have changed."""
    _require_same_settings(config, folder)
    fingerprint = Fingerprint.read(folder)
    if fingerprint is None:
        return None
    if folder.metrics.exists() and folder.holds(config.model):
        digests[STARTING_MODEL] = fingerprint.digests[STARTING_MODEL]  # the run has replaced it
    changed = [name for name, old in fingerprint.digests.items() if digests.get(name) != old]
    if changed:
        raise _cannot_resume(folder, f"{' and '.join(changed)} changed")
    return fingerprint
