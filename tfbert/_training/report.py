"""A training run's report.html."""

import math
from functools import partial
from typing import Any

import numpy as np

from tfbert._base.console import duration
from tfbert._base.sizes import show_size
from tfbert._contracts.scores import LOSS, Metric
from tfbert._contracts.task import Task
from tfbert._reports.mistake_sections import Scored
from tfbert._reports.page import Code, Element, Grid, Heading, Plot, Text, legend, to_html
from tfbert._training.meter import Timeline

History = list[dict[str, Any]]

_MOST_POINTS = 1000
_COLOURS = {
    "starting": "#c3c9d1",
    "compiling": "#8d6bb0",
    "waiting": "#d1453b",
    "computing": "#2a66b0",
    "scoring": "#5b8c5a",
    "saving": "#d9a00b",
}


def run_report(
    task: Task,
    metrics: dict[str, Any],
    history: History,
    config: str,
    timeline: Timeline,
    scored: Scored | None,
) -> str:
    """`config` is the run's settings as YAML."""
    blocks = _summary(task, metrics) + _distillation(metrics) + _learning(task, metrics, history)
    if scored:
        blocks += task.scores.report(scored)
    blocks += _time_spent(metrics, timeline)
    blocks += [Heading("Settings"), Code(config)]
    return to_html("tfbert run", blocks)


def _summary(task: Task, metrics: dict[str, Any]) -> list[Element]:
    scores = metrics["eval"]
    steps = f"{metrics['steps']:,} steps on {metrics['train_rows']:,} rows"
    summary = f"{task.title}: {steps}."
    if scores:
        shown = ", ".join(f"{name} {_shown(scores[name])}" for name in task.scores.names())
        summary += f" On {scores['rows']:,} other rows: {shown}."
    before = metrics["eval_before"]
    if before:
        shown = ", ".join(f"{name} {_shown(before[name])}" for name in task.scores.names())
        summary += f" Before training: {shown}."
    blocks: list[Element] = [Text(summary, lead=True)]
    blocks += [Text(f"Warning: {warning}", lead=True) for warning in metrics["warnings"]]
    if scores and task.labels.thresholds:
        blocks.append(
            Text(
                "The thresholds were tuned on these rows, which flatters F1. The table of epochs "
                f"uses 0.5, at which macro_f1 is {_shown(scores['untuned_macro_f1'])}."
            )
        )
    return blocks


def _distillation(metrics: dict[str, Any]) -> list[Element]:
    sides = metrics.get("distillation")
    if not sides:
        return []
    rows = [
        [name.replace("_per_", " per "), *(_shown(side[name]) for side in sides.values())]
        for name in sides["student"]
    ]
    return [
        Heading("Teacher and student"),
        Grid(["", *sides], rows),
        Text("Both were timed on the same texts, but not at the same moment."),
    ]


def _learning(task: Task, metrics: dict[str, Any], history: History) -> list[Element]:
    epochs = [line for line in history if "eval" in line]
    history = history[:: math.ceil(len(history) / _MOST_POINTS)]
    blocks: list[Element] = [Heading("Learning"), Plot("Loss", partial(_losses, history, epochs))]
    if metrics["eval"]:
        names = (*task.scores.names(), LOSS.name)
        rows = [[line["epoch"], *(_shown(line["eval"][name]) for name in names)] for line in epochs]
        blocks += [
            Plot("Scores", partial(_scores, epochs, task.scores.metrics), height=2.6),
            Grid(["epoch", *names], rows),
            Text(f"The model is epoch {metrics['kept_epoch']}'s."),
        ]
    blocks.append(Plot("Learning rate", partial(_rates, history), height=2.0))
    return blocks


def _time_spent(metrics: dict[str, Any], timeline: Timeline) -> list[Element]:
    by_kind = timeline[-1]
    total = sum(by_kind.values())
    spent = ", ".join(
        f"{kind} {duration(seconds)} ({seconds / total:.0%})" for kind, seconds in by_kind.items()
    )
    facts = metrics["ran_with"] | metrics["speed"] | {"skipped_steps": metrics["skipped_steps"]}
    return [
        Heading("Where the time went"),
        Text(f"{spent.capitalize()}. Waiting is for input."),
        Plot("Timeline", partial(_time_shares, timeline), height=2.4),
        Grid(["How it ran", ""], [_fact(name, value) for name, value in facts.items()]),
    ]


def _curve(lines: History, values: list[Any]) -> tuple[list[int], np.ndarray]:
    return [line["step"] for line in lines], np.array(values, float)


def _losses(history: History, epochs: History, axes: Any) -> None:
    losses = [line["loss"] for line in history]
    axes.plot(*_curve(history, losses), ".-", markersize=3, label="training")
    if epochs:
        losses = [line["eval"]["loss"] for line in epochs]
        axes.plot(*_curve(epochs, losses), "o-", label="evaluation")
    axes.set(xlabel="step", ylabel="loss", xlim=(0, None))
    legend(axes)


def _scores(epochs: History, metrics: tuple[Metric, ...], axes: Any) -> None:
    for metric in metrics:
        steps, values = _curve(epochs, [line["eval"][metric.name] for line in epochs])
        label = metric.name if metric.scale == 1 else f"{metric.name} / {metric.scale:g}"
        axes.plot(steps, values / metric.scale, "o-", label=label)
    axes.set(xlabel="step", xlim=(0, None))
    legend(axes)


def _rates(history: History, axes: Any) -> None:
    axes.plot(*_curve(history, [line["learning_rate"] for line in history]), ".-", markersize=3)
    axes.set(xlabel="step", xlim=(0, None), ylim=(0, None))
    axes.yaxis.set_major_formatter("{x:.1e}")


def _time_shares(timeline: Timeline, axes: Any) -> None:
    totals = np.array([[point[kind] for kind in _COLOURS] for point in timeline])
    times = totals.sum(axis=1)
    spans = np.diff(totals, axis=0)
    shares = spans / np.maximum(spans.sum(axis=1, keepdims=True), 1e-9)
    shares = np.concatenate([shares, shares[-1:]]).T
    axes.stackplot(times, shares, step="post", labels=_COLOURS, colors=_COLOURS.values(), lw=0)
    axes.set(xlabel="seconds of running", ylabel="share", xlim=(0, times[-1]), ylim=(0, 1))
    legend(axes)


def _fact(name: str, value: Any) -> list[str]:
    shown = show_size(value) if name.endswith("_bytes") else _shown(value)
    return [name.removesuffix("_bytes").replace("_", " "), shown]


def _shown(value: Any) -> str:
    if type(value) in (int, float) and not np.isnan(value):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "none" if value is None or type(value) is float else str(value)
