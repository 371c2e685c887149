"""Compare two traces, stage by stage, in the order in which a fault would spread."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

# Of |ours - theirs| / |theirs|, in float32. docs/parity.md gives the reasons.
TOLERANCES = {
    "states": 2e-5,
    "logits": 1e-4,
    "loss": 1e-4,
    "gradients": 1e-3,
    "losses": 1e-3,
    "updates": 1e-2,
}
# Reduced precision may stray from float32 this many times as far as PyTorch's own does.
STRAY_FACTOR = 3.0
# Softmax ignores the key bias, so its true gradient is zero and Adam only amplifies its rounding.
_NOISE = ("attention.self.key.bias", "attention.k_lin.bias")

Read = Callable[[str], np.ndarray]


def relative_error(ours: np.ndarray, theirs: np.ndarray) -> float:
    if ours.shape != theirs.shape or not np.isfinite(ours).all():
        return float("inf")
    gap, size = (
        float(np.sqrt(np.square(x).sum(dtype=np.float64))) for x in (ours - theirs, theirs)
    )
    return gap / size if size else float("inf") if gap else 0.0


def compare(ours: Path, reference: Path, their_reduced: Path | None = None) -> list[dict[str, Any]]:
    """One entry for each stage, with its worst tensor. `reference` is PyTorch in float32."""
    with ExitStack() as stack:
        files = [
            stack.enter_context(safe_open(p, "np")) for p in (ours, reference, their_reduced) if p
        ]
        mine, theirs, *reduced = (file.get_tensor for file in files)
        stages = [_token_ids(mine, theirs)]
        floor = 0.0
        for stage, keys in _stages(list(files[1].keys())):
            errors = [relative_error(mine(key), theirs(key)) for key in keys]
            limits = np.array([TOLERANCES[key.split("/")[0]] for key in keys])
            if reduced:
                strays = np.array([relative_error(reduced[0](key), theirs(key)) for key in keys])
                # One number can land close by luck, so the loss inherits the logits' stray.
                floor = max(float(np.median(strays)), floor if stage == "loss" else 0.0)
                limits = limits + STRAY_FACTOR * np.maximum(strays, floor)
            stages.append(judged(stage, [_name(key, stage) for key in keys], errors, limits))
        return stages


def beside_noise(ours: Path, reference: Path, nudged: Path) -> list[dict[str, Any]]:
    """As `compare`, given how far PyTorch moves when only its weights' last bits do.

    A gap that such noise explains shows no fault. It shows no match either.
    """
    pairs = zip(compare(ours, reference), compare(ours, reference, nudged), strict=True)
    return [
        strict | {"verdict": "inconclusive", "pytorch_noise": own["error"]}
        if (strict["verdict"], wide["verdict"]) == ("differs", "match")
        else strict
        for (strict, wide), own in zip(pairs, compare(nudged, reference), strict=True)
    ]


def judged(stage: str, names: list[str], errors: Any, limits: Any) -> dict[str, Any]:
    errors, limits = np.asarray(errors), np.asarray(limits)
    # Where PyTorch itself overflowed, the limit is infinite and nothing has been shown.
    known = np.isfinite(limits)
    worst = int(np.argmax(np.where(known, errors, 0) / np.where(known, limits, 1)))
    failures = int(np.sum(known & ~(errors <= limits)))
    return {
        "stage": stage,
        "worst": names[worst],
        "error": float(errors[worst]),
        "tolerance": float(limits[worst]),
        "compared": int(known.sum()),
        "failed": failures,
        "verdict": "differs" if failures else "match" if known.all() else "inconclusive",
    }


def _stages(keys: list[str]) -> Iterator[tuple[str, list[str]]]:
    def tensors(kind: str) -> list[str]:
        return [key for key in keys if key.startswith(f"{kind}/") and not key.endswith(_NOISE)]

    for i in range(len(tensors("states"))):
        yield f"layer_{i - 1}" if i else "embeddings", [f"states/{i}"]
    yield "logits", ["logits"]
    yield "loss", ["loss"]
    yield "gradients", tensors("gradients")
    yield "optimizer_steps", ["losses", *tensors("updates")]


def _name(key: str, stage: str) -> str:
    return f"{stage} output" if key.startswith("states/") else key.split("/")[-1]


def _token_ids(mine: Read, theirs: Read) -> dict[str, Any]:
    def rows(read: Read) -> list[np.ndarray]:
        return np.split(
            np.stack([read("ids"), read("segments")], 1), np.cumsum(read("lengths"))[:-1]
        )

    pairs = list(zip(rows(mine), rows(theirs), strict=True))
    wrong = [(a, b) for a, b in pairs if not np.array_equal(a, b)]
    worst = "ids and segments"
    if wrong:
        a, b = wrong[0]
        at = next(
            (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if any(x != y)),
            min(len(a), len(b)),
        )
        shown = (f"{x[at, 0]} in segment {x[at, 1]}" if at < len(x) else "absent" for x in (a, b))
        worst = "a text whose token {} is {} for tfbert and {} for transformers".format(at, *shown)
    return {
        "stage": "token_ids",
        "worst": worst,
        "error": len(wrong) / len(pairs),
        "tolerance": 0.0,
        "compared": len(pairs),
        "failed": len(wrong),
        "verdict": "differs" if wrong else "match",
    }
