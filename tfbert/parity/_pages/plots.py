"""The report's plots. Each function draws on matplotlib's axes."""

from typing import Any

import numpy as np

from tfbert._reports.page import legend
from tfbert.parity._results import Accuracy, BothSides, LossCurve, NumericsPass, Rung, Work
from tfbert.parity._summary import ContenderSummary, Extrapolation

_OURS = "#d9650b"
_THEIRS = "#2a66b0"
_GREY = "#8a939e"
_OTHER_RIVALS = ("#5b8c5a", "#8d6bb0", _GREY, "#b0566b")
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


def throughput(contenders: list[ContenderSummary], work: Work, axes: Any) -> None:
    timed = [contender for contender in contenders if work in contender.throughputs]
    timed.sort(key=lambda contender: contender.throughputs[work].tokens_per_second)
    bars = axes.barh(
        [contender.name for contender in timed],
        [contender.throughputs[work].tokens_per_second for contender in timed],
        color=[_GREY if contender.is_rival else _OURS for contender in timed],
    )
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(xlabel="real tokens per second", xmargin=0.1)


def time_against_steps(
    projections: dict[str, Extrapolation], fastest_rival: str, break_even: int | None, axes: Any
) -> None:
    ours = projections["tfbert"]
    last_step = max(ours.steps, 1.3 * (break_even or 0))
    highlighted = {"tfbert": _OURS, fastest_rival: _THEIRS}
    other_colours = iter(_OTHER_RIVALS)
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


def ladder(rungs: list[Rung], axes: Any) -> None:
    timed = [rung for rung in rungs if rung.tokens_per_second]
    total_gains = np.cumprod([rung.gain or 1.0 for rung in timed])
    bars = axes.barh([rung.name for rung in timed], total_gains, color=_OURS)
    labels = [f"{rung.gain:.2f}x the rung before" if rung.gain else "" for rung in timed]
    axes.bar_label(bars, labels, padding=3)
    axes.set(xlabel="speed over the first rung", xmargin=0.3)
    axes.invert_yaxis()
