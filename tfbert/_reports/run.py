"""A training run's report.html."""

from typing import Any

from tfbert._reports.page import Block, Code, Grid, Heading, Plot, Text, to_html


def run_report(metrics: dict[str, Any], history: list[dict[str, Any]], config: str) -> str:
    scored = [line for line in history if "eval" in line]

    def losses(axes: Any) -> None:
        steps, values = zip(*((line["step"], line["loss"]) for line in history), strict=True)
        axes.plot(steps, values, ".-", markersize=3, label="training")
        if scored:
            values = tuple(line["eval"]["loss"] for line in scored)
            axes.plot([line["step"] for line in scored], values, "o-", label="evaluation")
        axes.set(xlabel="step", ylabel="loss")
        axes.legend()

    summary = f"{metrics['task']}: {metrics['steps']:,} steps on {metrics['train_rows']:,} rows."
    blocks: list[Block] = [Text(summary.capitalize(), lead=True), Plot("Loss", losses)]
    if scored:
        names = [name for name, value in metrics["eval"].items() if type(value) is float]
        rows = [[line["epoch"], *(_shown(line["eval"][name]) for name in names)] for line in scored]
        kept = f"On {metrics['eval']['rows']:,} rows. The model is epoch {metrics['kept_epoch']}'s."
        blocks += [Heading("Scores"), Text(kept), Grid(["epoch", *names], rows)]
    facts = metrics["ran_with"] | metrics["speed"]
    blocks += [
        Heading("How it ran"),
        Grid(["", ""], [[name.replace("_", " "), _shown(value)] for name, value in facts.items()]),
        Heading("Settings"),
        Code(config),
    ]
    return to_html("tfbert run", blocks)


def _shown(value: Any) -> str:
    if type(value) in (int, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "not measured" if value is None else str(value)
