"""Lay a report out as a page, and write it as JSON, HTML and Markdown."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import assert_never

from tfbert._base.files import write_text
from tfbert._reports.page import Code, Element, Grid, Heading, Plot, Text, to_html, to_markdown
from tfbert.parity._pages import plots
from tfbert.parity._pages.speed import ablation_section, speed_section
from tfbert.parity._pages.wording import describe_accuracy, format_error, format_settings, headline
from tfbert.parity._report import About, Report
from tfbert.parity._results import (
    Ablation,
    Accuracy,
    Failure,
    Numerics,
    NumericsPass,
    Speed,
    StageResult,
)
from tfbert.parity._tolerances import NOISE_FACTOR

_TITLE = "tfbert against PyTorch"


def write_report(report: Report, out: Path) -> None:
    blocks = list(_page(report))
    write_text(out / "report.json", report.to_json())
    write_text(out / "report.html", to_html(_TITLE, blocks))
    write_text(out / "report.md", to_markdown(_TITLE, blocks))


def _page(report: Report) -> Iterator[Element]:
    yield Text(headline(report), lead=True)
    yield Text(_describe_job(report.about))
    for name, result in report.stages.finished().items():
        yield Heading("Ablation" if name == "ladder" else name.capitalize())
        yield from _stage_section(report, result)
    yield from _repeat_section(report.about)


def _describe_job(about: About) -> str:
    job = about.job
    settings = about.settings
    device = str(settings["device"]).upper()
    return (
        f"{settings['model']} on {settings['train']}: {job.task}, {job.train_rows:,} rows, "
        f"{job.steps:,} steps of {settings['batch_size']}, up to {settings['max_length']} tokens. "
        f"{device} ({about.hardware.processor}), {settings['precision']}."
    )


def _stage_section(report: Report, result: StageResult | Failure) -> Iterator[Element]:
    match result:
        case Failure():
            yield Text(f"Not measured: {result.failed}.")
        case Numerics():
            yield from _numerics_section(result)
        case Speed():
            yield from speed_section(report, result)
        case Ablation():
            yield from ablation_section(result)
        case Accuracy():
            yield from _accuracy_section(result, report.about.job.eval_rows)
        case _:
            assert_never(result)


def _numerics_section(result: Numerics) -> Iterator[Element]:
    yield Text(
        "Both sides start from equal weights and see equal batches; PyTorch's are padded. An "
        "error is the norm of the difference over the norm of PyTorch's float32 value. Float32 "
        f"has fixed tolerances. In reduced precision, each grows by {NOISE_FACTOR:g} times "
        "PyTorch's own error at that precision, or for int16 at TF32's. "
        "The last layer is compared only at the tokens that the head reads. "
        "Key biases are left out: their true gradient is zero. This stage sets "
        f"{format_settings(asdict(result.settings))}."
    )
    yield Plot("Error by stage", partial(plots.errors, result.passes))
    for each in result.passes:
        yield from _comparisons(each)
    last = result.passes[-1]
    yield Plot(
        f"Loss without dropout, {last.precision}", partial(plots.step_losses, last.losses), 2.6
    )


def _comparisons(numerics_pass: NumericsPass) -> Iterator[Element]:
    rows = []
    noise = []
    for comparison in numerics_pass.stages:
        rows.append(
            [
                comparison.stage,
                comparison.verdict,
                f"{comparison.compared:,}",
                comparison.worst,
                format_error(comparison.error),
                format_error(comparison.tolerance),
            ]
        )
        if comparison.pytorch_noise is not None:
            noise.append(f"{comparison.stage} {format_error(comparison.pytorch_noise)}")
    first_column = f"Stage, {numerics_pass.precision}"
    yield Grid([first_column, "Result", "Compared", "Worst", "Error", "Tolerance"], rows)
    if noise:
        yield Text(
            "Float32 cannot settle the inconclusive stages on this model. With the last bit "
            f"of its weights changed, PyTorch differs from itself by: {', '.join(noise)}."
        )


def _accuracy_section(result: Accuracy, eval_rows: int) -> Iterator[Element]:
    yield Text(
        f"{result.verdict.capitalize()}: {describe_accuracy(result)}. For each seed both sides "
        "have the same new head and batches, and their own dropout. They are scored on "
        f"{eval_rows:,} rows."
    )
    by_seed = zip(result.seeds, result.scores.tfbert, result.scores.pytorch, strict=True)
    rows = [[seed, _format_score(ours), _format_score(theirs)] for seed, ours, theirs in by_seed]
    yield Grid(["Seed", "tfbert", "PyTorch"], rows)
    yield Plot("Scores by seed", partial(plots.scores, result), 2.6)
    yield Plot(
        f"Training loss, seed {result.seeds[0]}", partial(plots.loss_curves, result.losses), 2.6
    )


def _format_score(score: float) -> str:
    return f"{score:.4f}" if math.isfinite(score) else "undefined"


def _repeat_section(about: About) -> Iterator[Element]:
    yield Heading("To repeat this")
    yield Text(
        f"Measured on {about.date}. Give another --out, or add --overwrite, to measure afresh."
    )
    yield Code(about.command)
    yield Text(f"Hardware: {format_settings(asdict(about.hardware))}.")
    yield Text(f"Versions: {format_settings(about.versions)}.")
    yield Text(f"Settings: {format_settings(about.settings)}.")
