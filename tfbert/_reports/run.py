"""A training run's report.html."""

from functools import partial
from typing import Any

import numpy as np

from tfbert._base.console import duration
from tfbert._base.sizes import show_size
from tfbert._reports.mistakes import Scored, mistakes
from tfbert._reports.page import Block, Code, Grid, Heading, Plot, Text, legend, to_html

Lines = list[dict[str, Any]]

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
    metrics: dict[str, Any],
    history: Lines,
    config: str,
    marks: list[dict[str, float]],
    scored: Scored | None,
) -> str:
    epochs = [line for line in history if "eval" in line]
    history = history[:: -(-len(history) // _MOST_POINTS)]
    summary = f"{metrics['task']}: {metrics['steps']:,} steps on {metrics['train_rows']:,} rows."
    summary = summary.capitalize()
    if scored:
        scores = (f"{name} {_shown(metrics['eval'][name])}" for name in scored.task.metrics)
        summary += f" On {metrics['eval']['rows']:,} other rows: {', '.join(scores)}."
    blocks: list[Block] = [Text(summary, lead=True)]
    if metrics["warning"]:
        blocks.append(Text(f"Warning: {metrics['warning']}", lead=True))
    if scored and scored.task.thresholds:
        untuned = _shown(metrics["eval"]["untuned_macro_f1"])
        words = "The thresholds were tuned on these rows, which flatters F1. The table of epochs "
        blocks.append(Text(f"{words}uses 0.5, at which macro_f1 is {untuned}."))
    blocks += [Heading("Learning"), Plot("Loss", partial(_losses, history, epochs))]
    if scored:
        names = (*scored.task.metrics, "loss")
        rows = [[line["epoch"], *(_shown(line["eval"][name]) for name in names)] for line in epochs]
        blocks += [
            Plot("Scores", partial(_scores, epochs, scored.task.metrics), 2.6),
            Grid(["epoch", *names], rows),
            Text(f"The model is epoch {metrics['kept_epoch']}'s."),
        ]
    blocks.append(Plot("Learning rate", partial(_rates, history), 2.0))
    total = sum(marks[-1].values())
    spent = (f"{kind} {duration(s)} ({s / total:.0%})" for kind, s in marks[-1].items())
    facts = metrics["ran_with"] | metrics["speed"] | {"skipped_steps": metrics["skipped_steps"]}
    blocks += [
        *(mistakes(scored) if scored else []),
        Heading("Where the time went"),
        Text(f"{', '.join(spent).capitalize()}. Waiting is for input."),
        Plot("Timeline", partial(_timeline, marks), 2.4),
        Grid(["How it ran", ""], [_fact(name, value) for name, value in facts.items()]),
        Heading("Settings"),
        Code(config),
    ]
    return to_html("tfbert run", blocks)


def _curve(lines: Lines, values: list[Any]) -> tuple[list[int], np.ndarray]:
    return [line["step"] for line in lines], np.array(values, float)


def _losses(history: Lines, epochs: Lines, axes: Any) -> None:
    losses = [line["loss"] for line in history]
    axes.plot(*_curve(history, losses), ".-", markersize=3, label="training")
    if epochs:
        losses = [line["eval"]["loss"] for line in epochs]
        axes.plot(*_curve(epochs, losses), "o-", label="evaluation")
    axes.set(xlabel="step", ylabel="loss", xlim=(0, None))
    legend(axes)


def _scores(epochs: Lines, names: tuple[str, ...], axes: Any) -> None:
    for name in names:
        steps, values = _curve(epochs, [line["eval"][name] for line in epochs])
        scale = 100 if name == "bleu" else 1
        axes.plot(steps, values / scale, "o-", label=name + " / 100" * (scale > 1))
    axes.set(xlabel="step", xlim=(0, None))
    legend(axes)


def _rates(history: Lines, axes: Any) -> None:
    axes.plot(*_curve(history, [line["learning_rate"] for line in history]), ".-", markersize=3)
    axes.set(xlabel="step", xlim=(0, None), ylim=(0, None))
    axes.yaxis.set_major_formatter("{x:.1e}")


def _timeline(marks: list[dict[str, float]], axes: Any) -> None:
    totals = np.array([[mark[kind] for kind in _COLOURS] for mark in marks])
    times, spans = totals.sum(axis=1), np.diff(totals, axis=0)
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
