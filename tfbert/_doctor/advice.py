"""The one change that would speed a job up most. No framework."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfbert._data.batching.packing import round_up
from tfbert._data.batching.plan import make_plan
from tfbert._specs.job import Job

# Rough gains, which serve only to rank the changes that cannot be worked out from the data.
_OF_A_GPU, _OF_HALF_PRECISION, _OF_XLA, _OF_KEEPING_ACTIVATIONS = 10.0, 1.6, 1.4, 4 / 3
_WORTH_SAYING = 1.15
_KEPT_WHOLE = 0.9  # of the texts, by a shorter max_length


def best_change(job: Job, machine: dict[str, Any], found: dict[str, Any]) -> str:
    if found["bottleneck"] == "input":
        return (
            "feed the model faster. The input reads token ids from TFBERT_CACHE, so put that on a "
            "local disk, and leave a core free for it. A larger --batch-size also spreads its cost."
        )
    gain, change = max(_changes(job, machine, found), default=(0.0, ""))
    if gain >= _WORTH_SAYING:
        return change
    if found["seconds"]["training"] < found["seconds"]["starting"] + found["seconds"]["compiling"]:
        return "none is needed: the run is so short that most of it is starting and compiling."
    hardware = "a GPU" if machine["device"] == "CPU" else "a faster GPU"
    return f"the settings waste little, so use a smaller model or {hardware}."


def _changes(
    job: Job, machine: dict[str, Any], found: dict[str, Any]
) -> Iterator[tuple[float, str]]:
    config, lengths = job.config, job.train.tokens.lengths
    if machine["device"] == "CPU" and machine["gpus"]:
        yield _OF_A_GPU, "use the GPU, which stays idle because device is cpu."
    elif machine["device"] == "CPU" and machine["has_nvidia_card"]:
        yield _OF_A_GPU, f"let TensorFlow see the GPU: {machine['why_no_gpu']}"
    if job.plan.name != "pack":
        packed = make_plan(
            "pack", job.plan.sizes, job.plan.batch_size, int(lengths.max()), config.seed
        )
        gain = packed.real_token_share / (1 - found["padding_share"])
        yield gain, f"use --batching pack, which computes {gain:.1f} times fewer tokens."
    if found["precision"] != (fastest := machine["fastest_precision"]):
        yield _OF_HALF_PRECISION, f"use --precision {fastest}, the fastest on this device."
    if machine["device"] == "CPU" and machine["threads"] < machine["cores"]:
        words = f"unset TF_NUM_INTRAOP_THREADS, to use all {machine['cores']} cores."
        yield machine["cores"] / machine["threads"], words
    if config.xla == "off" and found["seconds"]["training"] > 120:
        yield _OF_XLA, "remove --xla off; the run is long enough to repay compiling."
    if found["memory"]["recompute"]:
        way = "remove --recompute on" if config.recompute == "on" else "give the run more memory"
        yield _OF_KEEPING_ACTIVATIONS, f"{way}, since recomputing is a third more work."
    # This one changes the result, so it must gain more.
    limit = round_up(int(np.quantile(lengths, _KEPT_WHOLE)))
    can_cut = job.plan.name == "pack" and job.preprocessor.long_texts != "windows"
    if can_cut and (gain := lengths.sum() / np.minimum(lengths, limit).sum()) > 1.2:
        cut = np.mean(lengths > limit)
        words = f"cuts {cut:.0%} of the texts and leaves {1 - 1 / gain:.0%} fewer tokens"
        yield float(gain), f"try --max-length {limit}, which {words}. Scores may change."
