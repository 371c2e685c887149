"""The numerics stage: from equal weights and batches, does every number agree?"""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from tfbert._base.console import progress
from tfbert.parity._arena import Arena, batches_of, varied
from tfbert.parity._tolerances import beside_noise, compare
from tfbert.parity._verdict import overall

STEPS = 20
BATCH_SIZE = 8
_TEXTS_TOKENIZED = 20_000
# Large enough that a wrong decay, epsilon or clipping shows, and small enough that rounding
# does not grow into chaos.
_SETTINGS = {
    "learning_rate": 5e-5,
    "weight_decay": 1.0,
    "clip_norm": 0.1,
    "warmup": 0.1,
    "dropout": 0.0,
}


def requests(arena: Arena, precision: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """What tfbert and PyTorch are each asked to trace."""
    job, size = arena.job, min(arena.job.config.batch_size, BATCH_SIZE)
    order = np.random.default_rng(job.config.seed).permutation(len(job.train)).tolist()
    rows = order[: STEPS * size - size // 2]  # the last step is short, as an epoch's often is
    settings = _SETTINGS | {"batch_size": size, "max_steps": STEPS, "precision": precision}
    both: dict[str, Any] = {"checked": order[:_TEXTS_TOKENIZED], "settings": settings}
    batches = batches_of(varied(job, rows, settings), rows)
    return both | {"rows": rows}, both | {
        "batches": batches,
        "head": arena.write_head(job.config.seed),
    }


def run_numerics(arena: Arena) -> dict[str, Any]:
    precisions = list(dict.fromkeys(("float32", arena.job.config.precision)))
    passes: list[dict[str, Any]] = []
    reference = arena.work / "torch-tuned-float32.safetensors"

    def traced(name: str, label: str, request: dict[str, Any]) -> Path:
        path, words = arena.work / f"{name}-{label}.safetensors", f"{name.split('-')[0]} in {label}"
        with progress("Numerics", STEPS) as update, arena.start(name) as worker:
            update(0, f"steps of {words}")
            worker.ask("trace", lambda n: update(n, f"steps of {words}"), path=str(path), **request)
        return path

    for precision in precisions:
        mine, request = requests(arena, precision)
        ours, theirs = traced("tfbert", precision, mine), traced("torch-tuned", precision, request)
        stages = compare(ours, reference, None if precision == "float32" else theirs)
        failed = [stage["stage"] for stage in stages if stage["verdict"] == "differs"]
        if precision == "float32" and failed and "token_ids" not in failed:
            nudged = traced("torch-tuned", "float32, nudged", request | {"nudged": True})
            stages = beside_noise(ours, reference, nudged)
        losses = {"tfbert": _losses(ours), "pytorch": _losses(theirs)}
        passes.append({"precision": precision, "stages": stages, "losses": losses})
    for trace in arena.work.glob("t*-*float*.safetensors"):
        trace.unlink()
    stages = [
        stage | {"precision": each["precision"]} for each in passes for stage in each["stages"]
    ]
    return {
        "verdict": overall(stage["verdict"] for stage in stages),
        "divergence": next((stage for stage in stages if stage["verdict"] == "differs"), None),
        "settings": {k: v for k, v in request["settings"].items() if k != "precision"},
        "passes": passes,
    }


def _losses(path: Path) -> list[float]:
    with safe_open(path, "np") as file:
        return file.get_tensor("losses").tolist()
