"""Turn measurements into a verdict: match, differs or inconclusive."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from tfbert.parity._results import PairedTest, Verdict

CONFIDENCE = 0.95
MOST_SEEDS = 1000


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the worst of some verdicts. With none at all, nothing has been shown."""
    found = set(verdicts)
    if "differs" in found:
        return "differs"
    if found == {"match"}:
        return "match"
    return "inconclusive"


def judge_scores(
    ours: list[float], theirs: list[float], margin: float, higher_is_better: bool
) -> PairedTest:
    """Test, on scores that are paired by seed, whether ours are worse by more than `margin`."""
    gains = np.array(ours, float) - np.array(theirs, float)
    if not higher_is_better:
        gains = -gains
    mean = float(gains.mean())
    test = PairedTest(margin=margin, difference=mean, verdict="inconclusive")
    if not np.isfinite(gains).all():
        return test
    if len(gains) < 2:  # one seed shows no spread
        return replace(test, seeds_needed=2)

    deviation = float(gains.std(ddof=1))
    uncertainty = float(half_width(deviation, len(gains)))
    low = mean - uncertainty
    high = mean + uncertainty
    test = replace(test, interval=(low, high))
    if low >= -margin:
        return replace(test, verdict="match")
    if high < -margin:
        return replace(test, verdict="differs")

    seed_counts = np.arange(len(gains) + 1, MOST_SEEDS + 1)
    enough = seed_counts[half_width(deviation, seed_counts) < abs(mean + margin)]
    return replace(test, seeds_needed=int(enough[0]) if enough.size else None)


def half_width(deviation: float, samples: int | np.ndarray) -> Any:
    """Return half the width of Student's interval around the mean of so many samples."""
    return stats.t.ppf((1 + CONFIDENCE) / 2, samples - 1) * deviation / np.sqrt(samples)
