"""Runs side by side, as a table and as a page."""

from functools import partial
from typing import Any

import numpy as np

from tfbert._base.console import duration, printable
from tfbert._base.sizes import show_size
from tfbert._experiments.comparison import Comparison, Group, Spread
from tfbert._reports.page import Block, Grid, Heading, Plot, Text, legend, to_html

_MOST_POINTS, _MOST_ITEMS = 400, 6
_DASHES = ("-", "--", ":", "-.")


def spelled(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name} {_value(value)}" for name, value in settings.items())


def verdict(comparison: Comparison) -> str:
    if not (best := comparison.best) or len(comparison.groups) < 2:
        return ""
    metric, number = comparison.metrics[0], comparison.groups.index(best) + 1
    score = _with_spread(best.score(metric))
    return f"The best {metric} is {score}, in row {number}: {spelled(best.settings)}."


def as_text(comparison: Comparison) -> str:
    grid = _groups(comparison)
    rows = [[printable(" ".join(str(c).split())) for c in r] for r in (grid.header, *grid.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, "", printable(verdict(comparison))]).rstrip()


def as_page(comparison: Comparison) -> str:
    metrics, runs = comparison.metrics, comparison.runs
    blocks: list[Block] = [Text(verdict(comparison) or f"{len(runs)} runs.", lead=True)]
    blocks += [Text(f"Warning: {warning}", lead=True) for warning in comparison.warnings]
    blocks += [
        _groups(comparison),
        Text("Each figure is the mean over a row's seeds; ± gives their standard deviation."),
        Heading("Curves"),
        Plot("Training loss", partial(_curves, comparison, None)),
    ]
    for name in dict.fromkeys([*metrics[:1], *metrics[-1:]]):
        blocks.append(Plot(f"Eval {name}", partial(_curves, comparison, name)))
    rows = [
        [number, run.path, run.settings["seed"], *(_number(run.scores.get(m)) for m in metrics)]
        for number, group in enumerate(comparison.groups, start=1)
        for run in group.runs
    ]
    blocks += [Heading("Runs"), Grid(["row", "run", "seed", *metrics], rows)]
    return to_html("tfbert comparison", blocks)


def _groups(comparison: Comparison) -> Grid:
    def row(number: int, group: Group) -> list[object]:
        def mean(name: str, show: Any) -> str:
            return show(spread["mean"]) if (spread := group.speed(name)) else "-"

        first, more = group.runs[0].path, len(group.runs) - 1
        return [
            number,
            f"{first.name or first}" + f" +{more}" * bool(more),
            *map(_value, group.settings.values()),
            len(group.finished),
            *(_with_spread(group.score(name)) for name in comparison.metrics),
            mean("real_tokens_per_second", "{:,.0f}".format),
            mean("wall_seconds", duration),
            mean("peak_memory_bytes", show_size),
        ]

    header = ["row", "runs", *comparison.differing, "seeds", *comparison.metrics]
    rows = [row(number, group) for number, group in enumerate(comparison.groups, start=1)]
    return Grid([*header, "tokens/s", "time", "memory"], rows)


def _curves(comparison: Comparison, score: str | None, axes: Any) -> None:
    """A line for each run, in its row's colour."""
    for index, group in enumerate(comparison.groups):
        words = spelled(group.settings)
        label = f"row {index + 1}" + f": {words}" * (0 < len(words) < 32)
        style = {"color": f"C{index % 10}", "linestyle": _DASHES[index // 10 % 4], "lw": 1.2}
        for run in group.runs:
            lines = [line for line in run.history if not score or "eval" in line]
            lines = lines[:: max(1, len(lines) // _MOST_POINTS)]
            values = [line["eval"].get(score) if score else line["loss"] for line in lines]
            style |= {"label": label if run is group.runs[0] else None}
            style |= {"marker": "o" if score or len(lines) == 1 else "", "markersize": 4}
            axes.plot([line["step"] for line in lines], np.array(values, float), **style)
    axes.set(xlabel="step", xlim=(0, None))
    legend(axes)


def _with_spread(spread: Spread | None) -> str:
    if not spread:
        return "-"
    return _number(spread["mean"]) + f" ± {_number(spread['std'])}" * (spread["std"] is not None)


def _number(value: Any) -> str:
    return f"{value:.4f}" if type(value) in (int, float) else "-"


def _value(value: Any) -> str:
    if isinstance(value, tuple | list):
        more = f" and {len(value) - _MOST_ITEMS} more" * (len(value) > _MOST_ITEMS)
        return " ".join(map(str, value[:_MOST_ITEMS])) + more or "none"
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)
