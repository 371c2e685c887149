"""What the evidence allows one to say."""

from collections.abc import Iterable
from typing import Any

import numpy as np

CONFIDENCE = 0.95
_MOST_SEEDS = 1000


def overall(verdicts: Iterable[str]) -> str:
    found = set(verdicts)
    return "differs" if "differs" in found else "match" if found == {"match"} else "inconclusive"


def judge_scores(
    ours: list[float], theirs: list[float], margin: float, sign: int
) -> dict[str, Any]:
    """A paired test of being no worse. `sign` is -1 where a lower score is better."""
    gains = sign * (np.array(ours, float) - np.array(theirs, float))
    result: dict[str, Any] = {
        "margin": margin,
        "difference": float(gains.mean()),
        "interval": None,
        "seeds_needed": None,
    }
    if not np.isfinite(gains).all():
        return result | {"verdict": "inconclusive"}
    if len(gains) < 2:  # one seed shows no spread
        return result | {"verdict": "inconclusive", "seeds_needed": 2}
    mean, spread = gains.mean(), gains.std(ddof=1)
    low, high = mean - _reach(spread, len(gains)), mean + _reach(spread, len(gains))
    result["interval"] = [float(low), float(high)]
    if low >= -margin or high < -margin:
        return result | {"verdict": "match" if low >= -margin else "differs"}
    counts = np.arange(len(gains) + 1, _MOST_SEEDS + 1)
    enough = counts[_reach(spread, counts) < abs(mean + margin)]
    return result | {
        "verdict": "inconclusive",
        "seeds_needed": int(enough[0]) if enough.size else None,
    }


def _reach(spread: float, seeds: Any) -> Any:
    from scipy import stats

    return stats.t.ppf((1 + CONFIDENCE) / 2, seeds - 1) * spread / np.sqrt(seeds)
