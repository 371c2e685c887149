"""The latest ratios of every part, and their chart."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_FILE = Path("runs/benchmark/speedups.json")
_COLOURS = {
    "Training": "#1f6fb2",
    "Prediction": "#d9822b",
    "Whole commands": "#3c9a5f",
    "Serving": "#8a5fb0",
}


class Speedup(NamedTuple):
    group: str
    work: str
    baseline: str
    ratio: float  # the baseline's time over tfbert's
    low: float
    high: float


def recorded() -> list[Speedup]:
    return [Speedup(*each) for each in json.loads(_FILE.read_bytes())] if _FILE.exists() else []


def record(new: Speedup) -> None:
    """It replaces any earlier figure for the same work and baseline."""
    by_name = {(each.work, each.baseline): each for each in [*recorded(), new]}
    _FILE.parent.mkdir(parents=True, exist_ok=True)
    _FILE.write_text(json.dumps(list(by_name.values())))


def record_times(
    group: str, work: str, baseline: str, theirs: Sequence[float], ours: Sequence[float]
) -> None:
    """Record the median of the rounds' ratios, with the lowest and the highest."""
    ratios = [own / other for own, other in zip(theirs, ours, strict=True)]
    record(Speedup(group, work, baseline, statistics.median(ratios), min(ratios), max(ratios)))


def draw_chart(speedups: list[Speedup], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 0.9 + 0.28 * len(speedups)), layout="constrained")
    axes = figure.subplots()
    groups = list(_COLOURS)
    ordered = sorted(speedups, key=lambda each: groups.index(each.group))
    for row, each in enumerate(ordered):
        colour = _COLOURS[each.group]
        is_first = row == 0 or ordered[row - 1].group != each.group
        axes.barh(row, each.ratio, color=colour, label=each.group if is_first else None)
        axes.plot([each.low, each.high], [row, row], color="black", linewidth=1)
        axes.text(max(each.high, 1) + 0.1, row, f"{each.ratio:.2f}x", va="center", fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8, linestyle="--")
    axes.set_yticks(
        range(len(ordered)), [f"{own.work}, over {own.baseline}" for own in ordered], fontsize=9
    )
    axes.set(xlabel="tfbert's speed over the baseline's", ylim=(len(ordered) - 0.4, -0.6))
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(groups), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tfbert"}):
        figure.savefig(path, metadata={"Creator": None, "Date": None})
