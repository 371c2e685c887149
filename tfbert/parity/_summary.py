"""From the stages' results to report.json."""

import math
from typing import Any

from tfbert.parity._store import FORMAT_VERSION
from tfbert.parity._verdict import overall

WORK = ("train", "predict")
_BLANK = dict.fromkeys(
    ("train_tokens_per_second", "predict_tokens_per_second", "peak_memory_bytes")
)


def summarize(asked: list[str], stages: dict[str, Any], about: dict[str, Any]) -> dict[str, Any]:
    """A stage that has not finished, or failed, makes a match inconclusive."""
    judged = [stages.get(name, {}) for name in asked if name != "ladder"]
    divergence = next(filter(None, (stage.get("divergence") for stage in judged)), None)
    first = divergence["stage"] if divergence else None
    if first is None and stages.get("accuracy", {}).get("verdict") == "differs":
        first = "accuracy"
    contenders = _contenders(
        stages.get("speed", {}), about["job"]["real_tokens"], about["job"]["steps"]
    )
    for side, scores in stages.get("accuracy", {}).get("scores", {}).items():
        name = "tfbert" if side == "tfbert" else "torch-tuned"
        contenders.setdefault(name, _blank_rival())["scores"] = scores
    return {
        "format_version": FORMAT_VERSION,
        "verdict": overall(stage.get("verdict", "inconclusive") for stage in judged),
        "first_divergence": first,
        "divergence": divergence,
        "unfinished": [name for name in asked if name not in stages],
        "headline": {work: _headline(contenders, work) for work in WORK},
        "contenders": contenders,
        "stages": stages,
        **about,
    }


def _blank_rival() -> dict[str, Any]:
    return _BLANK | {"scores": [], "train_ratio": None, "predict_ratio": None}


def _contenders(speed: dict[str, Any], tokens: float, steps: int) -> dict[str, dict[str, Any]]:
    ours: dict[str, Any] = _BLANK | {"scores": []} | speed.get("tfbert", {})
    contenders = {"tfbert": ours}
    rivals = speed.get("rivals", {})
    for name, found in rivals.items():
        rival = contenders[name] = _blank_rival() | {
            k: v for k, v in found.items() if k not in WORK
        }
        for work in filter(found.get, WORK):
            rival |= _rates(work, found[work], side=1)
            rival[f"{work}_ratio"] = found[work]["ratio"]
            rival[f"{work}_ratio_range"] = [f(found[work]["round_ratios"]) for f in (min, max)]
    for work in WORK:
        if closest := _headline(contenders, work):
            ours |= _rates(work, rivals[closest["rival"]][work], side=0)
            flops = speed["forward_flops_per_token"] * (3 if work == "train" else 1)
            ours[f"{work}_share_of_limit"] = (
                ours[f"{work}_tokens_per_second"] * flops / speed["product_rate"]
            )
    if rate := ours["train_tokens_per_second"]:
        for entry in contenders.values():
            # By its ratio and not its rate, since the machine's speed drifts between races.
            if ratio := entry.get("train_ratio", 1.0):
                entry["step_seconds"] = tokens / steps / rate * ratio
                entry["job_seconds"] = _overhead(entry) + steps * entry["step_seconds"]
                if entry is not ours:
                    entry["break_even_step"] = break_even(ours, entry)
    return contenders


def _rates(work: str, race: dict[str, Any], side: int) -> dict[str, float]:
    turns = race["turns"][side]
    seconds, tokens = (sum(turn[key] for turn in turns) for key in ("seconds", "tokens"))
    rates = {
        f"{work}_tokens_per_second": tokens / seconds,
        f"{work}_examples_per_second": race["examples"] / seconds,
    }
    if work == "train":
        rates["timed_real_token_share"] = tokens / sum(turn["computed_tokens"] for turn in turns)
    return rates


def _headline(contenders: dict[str, dict[str, Any]], work: str) -> dict[str, Any] | None:
    """Against the fastest of the others: the one with the lowest ratio."""
    ratios = {name: e[f"{work}_ratio"] for name, e in contenders.items() if e.get(f"{work}_ratio")}
    if not ratios:
        return None
    name = min(ratios, key=ratios.__getitem__)
    return {"rival": name, "ratio": ratios[name], "range": contenders[name][f"{work}_ratio_range"]}


def _overhead(entry: dict[str, Any]) -> float:
    return entry["startup_seconds"] + entry["compile_seconds"]


def break_even(ours: dict[str, Any], rival: dict[str, Any]) -> int | None:
    """The step from which tfbert stays ahead, or None if there is none."""
    gain = rival["step_seconds"] - ours["step_seconds"]
    return max(0, math.ceil((_overhead(ours) - _overhead(rival)) / gain)) if gain > 0 else None
