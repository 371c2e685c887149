"""The sentences and number formats that the headline and the report's sections share."""

import math
from collections.abc import Mapping

from tfbert.parity._report import Report
from tfbert.parity._results import Accuracy, Failure, Numerics, Work
from tfbert.parity._summary import Ratio
from tfbert.parity._verdict import CONFIDENCE, MOST_SEEDS

_WHAT_A_STAGE_COMPARES = {"numerics": "numbers", "speed": "predictions", "accuracy": "accuracy"}
_VERBS: dict[Work, str] = {"train": "trains", "predict": "predicts"}


def headline(report: Report) -> str:
    """Return the verdict with its reason, and how fast tfbert is."""
    sentence = f"{report.verdict.capitalize()}: {_reason(report)}."
    speeds = []
    for work, verb in _VERBS.items():
        baseline = report.fastest_baseline(work)
        if baseline:
            speeds.append(
                f"{verb} at {format_ratio(baseline.ratios[work])} the rate of {baseline.name}"
            )
    if speeds:
        sentence += f" Against the fastest of the others, it {' and '.join(speeds)}."
    return sentence


def describe_accuracy(result: Accuracy) -> str:
    """Return what the paired test showed, as a clause."""
    if not math.isfinite(result.difference):
        return f"{result.metric} is undefined for some seeds"
    direction = "worse" if result.difference < 0 else "better"
    gap = f"tfbert's {result.metric} is {abs(result.difference):.4f} {direction}"
    if result.interval is None:
        return f"{gap}, but one seed gives no interval; use --seeds 2 at the least, and better 5"

    low, high = result.interval
    interval = f"{CONFIDENCE:.0%} interval {low:+.4f} to {high:+.4f}"
    finding = f"{gap} over {len(result.seeds)} seeds ({interval})"
    too_low = f"being worse by more than {result.margin:.3g}"
    if result.verdict == "match":
        return f"{finding}, which rules out {too_low}"
    if result.verdict == "differs":
        return f"{finding}, which shows it {too_low}"
    seeds = f"about {result.seeds_needed}" if result.seeds_needed else f"not even {MOST_SEEDS:,}"
    return f"{finding}, which neither shows nor rules out {too_low}; {seeds} seeds would settle it"


def format_ratio(ratio: Ratio) -> str:
    low, high = ratio.interval
    return f"{ratio.overall:.2f}x ({CONFIDENCE:.0%} interval {low:.2f} to {high:.2f})"


def format_error(value: float) -> str:
    if not math.isfinite(value):
        return "not finite"
    return f"{value:.1e}" if value else "0"


def format_settings(values: Mapping[str, object]) -> str:
    """Return "name value, name value", without the settings that are empty."""
    shown = []
    for name, value in values.items():
        if isinstance(value, list | tuple):
            value = " + ".join(value)
        if value not in (None, ""):
            shown.append(f"{name} {value}")
    return ", ".join(shown)


def _reason(report: Report) -> str:
    divergence = report.divergence
    if divergence:
        return (
            f"the first stage to diverge is {divergence.stage}, in {divergence.precision}, and the "
            f"worst in it is {divergence.worst} (error {format_error(divergence.error)}, tolerance "
            f"{format_error(divergence.tolerance)})"
        )
    if report.verdict == "match":
        finished = report.stages.finished()
        *others, last = (what for name, what in _WHAT_A_STAGE_COMPARES.items() if name in finished)
        compared = f"{', '.join(others)} and {last}" if others else last
        return f"tfbert has PyTorch's {compared}"
    return "; ".join(_reasons_for_no_match(report))


def _reasons_for_no_match(report: Report) -> list[str]:
    stages = report.stages
    reasons = [f"the {name} stage has not finished" for name in report.unfinished]
    for name, result in stages.finished().items():
        if isinstance(result, Failure):
            reasons.append(f"in the {name} stage {result.failed}")
    if isinstance(stages.accuracy, Accuracy) and stages.accuracy.verdict != "match":
        reasons.append(describe_accuracy(stages.accuracy))
    if isinstance(stages.numerics, Numerics):
        comparisons = [comparison for each in stages.numerics.passes for comparison in each.stages]
        if any(comparison.pytorch_noise is not None for comparison in comparisons):
            reasons.append("some gaps are over their tolerances, but within PyTorch's own rounding")
    return reasons or ["PyTorch's own reduced precision overflowed, so there is nothing to compare"]
