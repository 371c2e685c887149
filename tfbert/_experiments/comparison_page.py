"""Show a comparison of runs as a text table and as an HTML page."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfbert._base.console import duration, printable
from tfbert._base.sizes import show_size
from tfbert._experiments.comparison import Group, RunComparison, Spread
from tfbert._experiments.records import RunRecord
from tfbert._reports.page import Element, Grid, Heading, Plot, Text, legend, to_html

_MOST_POINTS = 400  # of a curve
_MOST_ITEMS = 6  # of a list in a cell
_LONGEST_LEGEND = 31  # characters
_COLORS = 10  # in Matplotlib's default cycle
_LINE_STYLES = ("-", "--", ":", "-.")


def describe_settings(settings: dict[str, Any]) -> str:
    """Return settings in a line, as in 'epochs 3, seed 1'."""
    return ", ".join(f"{name} {_show_setting(value)}" for name, value in settings.items())


def as_text(comparison: RunComparison) -> str:
    """Return a table with a row for each group, then a sentence that names the best."""
    grid = _groups_grid(comparison)
    rows = [[_one_line(cell) for cell in row] for row in (grid.header, *grid.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return "\n".join([*lines, "", printable(_verdict(comparison))]).rstrip()


def as_page(comparison: RunComparison) -> str:
    """Return an HTML page with the table of groups, the curves, and each run's scores."""
    blocks: list[Element] = [
        Text(_verdict(comparison) or f"{len(comparison.runs)} runs.", lead=True)
    ]
    blocks += [Text(f"Warning: {warning}", lead=True) for warning in comparison.warnings]
    blocks += [
        _groups_grid(comparison),
        Text("Each figure is the mean over a row's seeds; ± gives their standard deviation."),
        Heading("Curves"),
        Plot("Training loss", partial(_draw_curves, comparison, None)),
    ]
    # The metric that the runs were judged by comes first, and the loss last.
    for metric in dict.fromkeys([*comparison.metrics[:1], *comparison.metrics[-1:]]):
        blocks.append(Plot(f"Eval {metric}", partial(_draw_curves, comparison, metric)))
    blocks += [Heading("Runs"), _runs_grid(comparison)]
    return to_html("tfbert comparison", blocks)


def _verdict(comparison: RunComparison) -> str:
    """Return a sentence that names the best group, or '' if there is nothing to choose."""
    best = comparison.best
    if not best or len(comparison.groups) < 2:
        return ""
    metric = comparison.metrics[0]
    row = comparison.groups.index(best) + 1
    score = _show_spread(best.score(metric))
    return f"The best {metric} is {score}, in row {row}: {describe_settings(best.settings)}."


def _groups_grid(comparison: RunComparison) -> Grid:
    header = ["row", "runs", *comparison.differing, "seeds", *comparison.metrics]
    header += ["tokens/s", "time", "memory"]
    rows: list[list[object]] = [
        [
            number,
            _name_runs(group),
            *(_show_setting(value) for value in group.settings.values()),
            len(group.finished),
            *(_show_spread(group.score(metric)) for metric in comparison.metrics),
            _show_mean(group.speed("real_tokens_per_second"), "{:,.0f}".format),
            _show_mean(group.speed("wall_seconds"), duration),
            _show_mean(group.speed("peak_memory_bytes"), show_size),
        ]
        for number, group in enumerate(comparison.groups, start=1)
    ]
    return Grid(header, rows)


def _runs_grid(comparison: RunComparison) -> Grid:
    rows = []
    for number, group in enumerate(comparison.groups, start=1):
        for run in group.runs:
            scores = [_show_score(run.scores.get(metric)) for metric in comparison.metrics]
            rows.append([number, run.path, run.settings["seed"], *scores])
    return Grid(["row", "run", "seed", *comparison.metrics], rows)


def _draw_curves(comparison: RunComparison, metric: str | None, axes: Any) -> None:
    """Draw a line for each run, in its group's colour. With no metric, draw the training loss."""
    for index, group in enumerate(comparison.groups):
        label = f"row {index + 1}"
        settings = describe_settings(group.settings)
        if 0 < len(settings) <= _LONGEST_LEGEND:
            label += f": {settings}"
        for run in group.runs:
            steps, values = _curve(run, metric)
            axes.plot(
                steps,
                values,
                label=label if run is group.runs[0] else None,
                color=f"C{index % _COLORS}",
                linestyle=_LINE_STYLES[index // _COLORS % len(_LINE_STYLES)],
                linewidth=1.2,
                marker="o" if metric or len(steps) == 1 else "",
                markersize=4,
            )
    axes.set(xlabel="step", xlim=(0, None))
    legend(axes)


def _curve(run: RunRecord, metric: str | None) -> tuple[list[int], np.ndarray]:
    """Return a run's steps, thinned out, and its eval metric or training loss at each."""
    lines = run.history
    if metric:
        lines = [line for line in lines if "eval" in line]
    stride = max(1, len(lines) // _MOST_POINTS)
    lines = lines[::stride]
    values = [line["eval"].get(metric) if metric else line["loss"] for line in lines]
    return [line["step"] for line in lines], np.array(values, float)


def _name_runs(group: Group) -> str:
    """Return the first run's name and the count of the others, as in 'trial-001 +2'."""
    path = group.runs[0].path
    name = path.name or str(path)
    others = len(group.runs) - 1
    return f"{name} +{others}" if others else name


def _one_line(cell: object) -> str:
    return printable(" ".join(str(cell).split()))


def _show_mean(spread: Spread | None, show: Callable[[float], str]) -> str:
    return show(spread.mean) if spread else "-"


def _show_spread(spread: Spread | None) -> str:
    if not spread:
        return "-"
    if spread.std is None:
        return _show_score(spread.mean)
    return f"{_show_score(spread.mean)} ± {_show_score(spread.std)}"


def _show_score(value: Any) -> str:
    return f"{value:.4f}" if type(value) in (int, float) else "-"


def _show_setting(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, tuple | list):
        shown = " ".join(map(str, value[:_MOST_ITEMS]))
        if len(value) > _MOST_ITEMS:
            shown += f" and {len(value) - _MOST_ITEMS} more"
        return shown or "none"
    return str(value)
