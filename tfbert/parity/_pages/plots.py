"""The report's plots. Each function draws on matplotlib's axes."""

from typing import Any

import numpy as np

from tfbert._reports.page import legend
from tfbert.parity._results import Accuracy, BothSides, LossCurve, NumericsPass, Variant, Work
from tfbert.parity._summary import Extrapolation, SideSummary

_OURS = "#d9650b"
_THEIRS = "#2a66b0"
_GREY = "#8a939e"
_OTHER_BASELINES = ("#5b8c5a", "#8d6bb0", _GREY, "#b0566b")
_LEAST_ERROR = 1e-9  # a log axis has no place for 0


def errors(passes: list[NumericsPass], axes: Any) -> None:
    for each, colour in zip(passes, (_OURS, _THEIRS), strict=False):
        comparisons = each.stages[1:]  # the first is of token ids, which are equal or not
        names = [one.stage.replace("layer_", "").replace("_steps", "") for one in comparisons]
        found = np.maximum([one.error for one in comparisons], _LEAST_ERROR)
        allowed = np.maximum([one.tolerance for one in comparisons], _LEAST_ERROR)
        axes.plot(names, found, "o-", color=colour, label=f"{each.precision} error")
        axes.plot(names, allowed, "_:", color=colour, label=f"{each.precision} tolerance")
    axes.set(yscale="log", ylabel="relative error", xlabel="stage (numbers are layers)")
    axes.yaxis.set_major_formatter("{x:.0e}")  # the default needs mathtext, which pages turn off
    axes.yaxis.set_minor_formatter("")
    axes.tick_params(axis="x", labelrotation=30)
    legend(axes)


def step_losses(losses: BothSides[list[float]], axes: Any) -> None:
    """Draw losses that were taken at every step."""
    ours = list(enumerate(losses.tfbert, start=1))
    theirs = list(enumerate(losses.pytorch, start=1))
    loss_curves(BothSides(ours, theirs), axes)


def loss_curves(curves: BothSides[LossCurve], axes: Any) -> None:
    def draw(curve: LossCurve, style: str, label: str, colour: str) -> None:
        steps = [step for step, _ in curve]
        losses = [loss for _, loss in curve]
        axes.plot(steps, losses, style, label=label, color=colour, markersize=5)

    draw(curves.pytorch, "-", "PyTorch", _THEIRS)
    draw(curves.tfbert, ".--", "tfbert", _OURS)
    axes.set(xlabel="step", ylabel="loss")
    axes.locator_params(axis="x", integer=True)
    legend(axes)


def scores(accuracy: Accuracy, axes: Any) -> None:
    seeds = [str(seed) for seed in accuracy.seeds]

    def draw(values: list[float], marker: str, label: str, colour: str) -> None:
        axes.plot(seeds, values, marker, label=label, color=colour)
        axes.axhline(np.mean(values), color=colour, linewidth=0.8)

    draw(accuracy.scores.pytorch, "s", "PyTorch", _THEIRS)
    draw(accuracy.scores.tfbert, "o", "tfbert", _OURS)
    axes.set(xlabel="seed (the lines are the means)", ylabel=accuracy.metric)
    legend(axes)


def throughput(sides: list[SideSummary], work: Work, axes: Any) -> None:
    timed = [side for side in sides if work in side.throughputs]
    timed.sort(key=lambda side: side.throughputs[work].tokens_per_second)
    bars = axes.barh(
        [side.name for side in timed],
        [side.throughputs[work].tokens_per_second for side in timed],
        color=[_GREY if side.is_baseline else _OURS for side in timed],
    )
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(xlabel="real tokens per second", xmargin=0.1)


def time_against_steps(
    projections: dict[str, Extrapolation], fastest_baseline: str, break_even: int | None, axes: Any
) -> None:
    ours = projections["tfbert"]
    last_step = max(ours.steps, 1.3 * (break_even or 0))
    highlighted = {"tfbert": _OURS, fastest_baseline: _THEIRS}
    other_colours = iter(_OTHER_BASELINES)
    for name, projection in projections.items():
        axes.plot(
            [0, last_step],
            [projection.seconds_until(0), projection.seconds_until(last_step)],
            color=highlighted[name] if name in highlighted else next(other_colours),
            label=name,
            linewidth=2 if name in highlighted else 1,
        )
    if break_even is not None:
        label = f"break-even: step {break_even:,}"
        axes.plot(break_even, ours.seconds_until(break_even), "ko", label=label, clip_on=False)
    top = 1.25 * max(projections[name].seconds_until(last_step) for name in highlighted)
    axes.set(xlabel="steps", ylabel="seconds since the start", ylim=(0, top), xlim=(0, last_step))
    legend(axes)


def ablation(variants: list[Variant], axes: Any) -> None:
    timed = [variant for variant in variants if variant.tokens_per_second]
    total_gains = np.cumprod([variant.gain or 1.0 for variant in timed])
    bars = axes.barh([variant.name for variant in timed], total_gains, color=_OURS)
    labels = [
        f"{variant.gain:.2f}x the variant before" if variant.gain else "" for variant in timed
    ]
    axes.bar_label(bars, labels, padding=3)
    axes.set(xlabel="speed over the first variant", xmargin=0.3)
    axes.invert_yaxis()
