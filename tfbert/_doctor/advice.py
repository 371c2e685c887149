"""Choose the one change that would speed a job up most. No framework."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfbert._contracts.job import Job
from tfbert._data.batching.packing import round_up
from tfbert._data.batching.plan import make_plan

# Rough speedups, which serve only to rank the changes that cannot be worked out from the data.
_GPU_SPEEDUP = 10.0
_HALF_PRECISION_SPEEDUP = 1.6
_XLA_SPEEDUP = 1.4
_NO_RECOMPUTE_SPEEDUP = 4 / 3

_LEAST_SPEEDUP = 1.15  # that is worth a suggestion
_LEAST_SPEEDUP_BY_TRUNCATING = 1.2  # more, since this changes the result
_SHARE_KEPT_WHOLE = 0.9  # of the texts, by a shorter max_length
_SECONDS_TO_REPAY_XLA = 120


class _Change(NamedTuple):
    speedup: float
    advice: str


def best_change(job: Job, machine: dict[str, Any], timings: dict[str, Any]) -> str:
    """Return advice, given what `inspect_machine` and `time_job` found."""
    if timings["bottleneck"] == "input":
        return (
            "feed the model faster. The input reads token ids from TFBERT_CACHE, so put that on a "
            "local disk, and leave a core free for it. A larger --batch-size also spreads its cost."
        )
    changes = [
        *_hardware_changes(machine),
        *_setting_changes(job, machine, timings),
        *_token_changes(job, timings),
    ]
    best = max(changes, default=None)
    if best and best.speedup >= _LEAST_SPEEDUP:
        return best.advice
    seconds = timings["seconds"]
    if seconds["training"] < seconds["starting"] + seconds["compiling"]:
        return "none is needed: the run is so short that most of it is starting and compiling."
    hardware = "a GPU" if machine["device"] == "CPU" else "a faster GPU"
    return f"the settings waste little, so use a smaller model or {hardware}."


def _hardware_changes(machine: dict[str, Any]) -> Iterator[_Change]:
    """Yield the changes that put idle hardware to work."""
    if machine["device"] != "CPU":
        return
    if machine["gpus"]:
        yield _Change(_GPU_SPEEDUP, "use the GPU, which stays idle because device is cpu.")
    elif machine["has_nvidia_card"]:
        yield _Change(_GPU_SPEEDUP, f"let TensorFlow see the GPU: {machine['why_no_gpu']}")
    if machine["threads"] < machine["cores"]:
        yield _Change(
            machine["cores"] / machine["threads"],
            f"unset TF_NUM_INTRAOP_THREADS, to use all {machine['cores']} cores.",
        )


def _setting_changes(
    job: Job, machine: dict[str, Any], timings: dict[str, Any]
) -> Iterator[_Change]:
    """Yield the changes that compute the same tokens faster."""
    fastest = machine["fastest_precision"]
    if timings["precision"] != fastest:
        yield _Change(
            _HALF_PRECISION_SPEEDUP, f"use --precision {fastest}, the fastest on this device."
        )
    if job.config.xla == "off" and timings["seconds"]["training"] > _SECONDS_TO_REPAY_XLA:
        yield _Change(_XLA_SPEEDUP, "remove --xla off; the run is long enough to repay compiling.")
    if timings["memory"]["recompute"]:
        was_asked_for = job.config.recompute == "on"
        fix = "remove --recompute on" if was_asked_for else "give the run more memory"
        yield _Change(_NO_RECOMPUTE_SPEEDUP, f"{fix}, since recomputing is a third more work.")


def _token_changes(job: Job, timings: dict[str, Any]) -> Iterator[_Change]:
    """Yield the changes that compute fewer tokens: packing, or else truncating the longest."""
    lengths = job.train.tokens.lengths
    if job.plan.name != "pack":
        longest = int(lengths.max())
        packed = make_plan("pack", job.plan.sizes, job.plan.batch_size, longest, job.config.seed)
        speedup = packed.real_token_share / (1 - timings["padding_share"])
        yield _Change(
            speedup, f"use --batching pack, which computes {speedup:.1f} times fewer tokens."
        )
    elif job.preprocessor.long_texts != "windows":
        limit = round_up(int(np.quantile(lengths, _SHARE_KEPT_WHOLE)))
        speedup = float(lengths.sum() / np.minimum(lengths, limit).sum())
        if speedup > _LEAST_SPEEDUP_BY_TRUNCATING:
            share_cut = np.mean(lengths > limit)
            yield _Change(
                speedup,
                f"try --max-length {limit}, which cuts {share_cut:.0%} of the texts and leaves "
                f"{1 - 1 / speedup:.0%} fewer tokens. Scores may change.",
            )
