"""The report's plots. Each function draws on matplotlib's axes."""

from typing import Any

import numpy as np

from tfbert._reports.page import legend

_OURS, _THEIRS, _GREY = "#d9650b", "#2a66b0", "#8a939e"
_SIDES = {"tfbert": ("tfbert", _OURS), "pytorch": ("PyTorch", _THEIRS)}


def errors(passes: list[dict[str, Any]], axes: Any) -> None:
    for each, colour in zip(passes, (_OURS, _THEIRS), strict=False):
        stages = each["stages"][1:]  # token ids are equal or not
        names = [stage["stage"].replace("layer_", "").replace("_steps", "") for stage in stages]
        for key, style in (("error", "o-"), ("tolerance", "_:")):
            values = np.array([stage[key] for stage in stages], float)
            axes.plot(
                names,
                np.maximum(values, 1e-9),
                style,
                color=colour,
                label=f"{each['precision']} {key}",
            )
    axes.set(yscale="log", ylabel="relative error", xlabel="stage (numbers are layers)")
    axes.yaxis.set_major_formatter("{x:.0e}")  # the default needs mathtext, which pages turn off
    axes.yaxis.set_minor_formatter("")
    axes.tick_params(axis="x", labelrotation=30)
    legend(axes)


def losses(curves: dict[str, list[Any]], axes: Any) -> None:
    for side, style in (("pytorch", "-"), ("tfbert", ".--")):
        points = np.array(curves[side], float)
        steps, values = points.T if points.ndim == 2 else (np.arange(len(points)) + 1, points)
        axes.plot(steps, values, style, label=_SIDES[side][0], color=_SIDES[side][1], markersize=5)
    axes.set(xlabel="step", ylabel="loss")
    axes.locator_params(axis="x", integer=True)
    legend(axes)


def scores(accuracy: dict[str, Any], axes: Any) -> None:
    seeds = [str(seed) for seed in accuracy["seeds"]]
    for side, marker in (("pytorch", "s"), ("tfbert", "o")):
        values = np.array(accuracy["scores"][side], float)
        axes.plot(seeds, values, marker, label=_SIDES[side][0], color=_SIDES[side][1])
        axes.axhline(values.mean(), color=_SIDES[side][1], linewidth=0.8)
    axes.set(xlabel="seed (the lines are the means)", ylabel=accuracy["metric"])
    legend(axes)


def throughput(contenders: dict[str, Any], work: str, axes: Any) -> None:
    rates = {name: entry[f"{work}_tokens_per_second"] for name, entry in contenders.items()}
    rates = dict(sorted(((n, rate) for n, rate in rates.items() if rate), key=lambda item: item[1]))
    bars = axes.barh(
        list(rates), rates.values(), color=[_OURS if n == "tfbert" else _GREY for n in rates]
    )
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(xlabel="real tokens per second", xmargin=0.1)


def time_against_steps(report: dict[str, Any], axes: Any) -> None:
    contenders, rival = report["contenders"], report["headline"]["train"]["rival"]
    even = contenders[rival]["break_even_step"]
    steps = np.array([0, max(report["job"]["steps"], 1.3 * (even or 0))])

    def seconds(name: str, at: Any) -> Any:
        entry = contenders[name]
        return entry["startup_seconds"] + entry["compile_seconds"] + at * entry["step_seconds"]

    others = iter(("#5b8c5a", "#8d6bb0", _GREY, "#b0566b"))
    for name in (name for name, entry in contenders.items() if "job_seconds" in entry):
        colour = {"tfbert": _OURS, rival: _THEIRS}.get(name) or next(others)
        axes.plot(
            steps,
            seconds(name, steps),
            color=colour,
            label=name,
            linewidth=2 if name in ("tfbert", rival) else 1,
        )
    if even is not None:
        axes.plot(
            even, seconds("tfbert", even), "ko", label=f"break-even: step {even:,}", clip_on=False
        )
    top = 1.25 * max(seconds(name, steps[1]) for name in ("tfbert", rival))
    axes.set(xlabel="steps", ylabel="seconds since the start", ylim=(0, top), xlim=steps)
    legend(axes)


def ladder(rungs: list[dict[str, Any]], axes: Any) -> None:
    timed = [rung for rung in rungs if "tokens_per_second" in rung]
    totals = np.cumprod([rung.get("gain", 1.0) for rung in timed])
    bars = axes.barh([rung["name"] for rung in timed], totals, color=_OURS)
    axes.bar_label(
        bars,
        [f"{rung['gain']:.2f}x the rung before" if "gain" in rung else "" for rung in timed],
        padding=3,
    )
    axes.set(xlabel="speed over the first rung", xmargin=0.3)
    axes.invert_yaxis()
