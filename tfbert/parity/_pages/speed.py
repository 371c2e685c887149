"""The report's sections on speed: the benchmarks against baselines, and the ablation."""

from collections.abc import Iterator
from functools import partial

from tfbert._base.console import duration
from tfbert._reports.page import Element, Grid, Plot, Text
from tfbert.parity._baselines import BASELINES
from tfbert.parity._pages import plots
from tfbert.parity._pages.wording import format_error, format_ratio
from tfbert.parity._report import Report
from tfbert.parity._results import Ablation, Speed, Variant, Work
from tfbert.parity._summary import Extrapolation, Ratio, SideSummary

_TITLES: dict[Work, str] = {"train": "Training", "predict": "Prediction"}
_COST_COLUMNS = [
    "Side",
    "Start-up",
    "Compiling",
    "Whole job",
    "Break-even step",
    "Peak memory",
    "Real tokens: timed, epoch",
]


def speed_section(report: Report, result: Speed) -> Iterator[Element]:
    ours = report.sides["tfbert"]
    sides = [ours, *(report.sides[name] for name in result.baselines)]
    yield Text(
        f"tfbert took turns with each baseline for {result.rounds} rounds or more, after a "
        "warm-up, with the same examples and threads. A ratio is tfbert's rate over the "
        "baseline's in those rounds; trust it over the rates, which drift. tfbert's rates are from "
        "its rounds with the fastest baseline at the job's precision. Only "
        f"real tokens count. The timed texts have {result.timed_mean_length:.1f} tokens on "
        f"average, and all texts {result.mean_length:.1f}. The timed prediction code's logits "
        f"have an error of {format_error(result.check.error)} against PyTorch's (tolerance "
        f"{format_error(result.check.tolerance)})."
    )
    yield Grid(
        ["Baseline", "Set-up"], [[name, BASELINES[name].description] for name in result.baselines]
    )
    for work, title in _TITLES.items():
        rows = [_throughput_row(side, work) for side in sides if _does(side, work)]
        yield Grid([title, "Tokens/s", "Examples/s", "tfbert's ratio"], rows)
        if work in ours.throughputs:
            yield Plot(title, partial(plots.throughput, sides, work), 1.0 + 0.3 * len(sides))
            yield Text(
                f"tfbert reaches {ours.throughputs[work].share_of_limit:.0%} of the limit that "
                "this machine's best matrix multiplication "
                f"({result.matmul_rate / 1e9:,.0f} GFLOP/s) sets for a plain encoder with no "
                "padding."
            )
    fastest = report.fastest_baseline("train")
    if fastest:
        yield from _whole_job(sides, fastest)


def _does(side: SideSummary, work: Work) -> bool:
    return work == "predict" or not side.is_baseline or BASELINES[side.name].trains


def _throughput_row(side: SideSummary, work: Work) -> list[str]:
    if work not in side.throughputs:
        why = f"failed: {side.failed}" if side.failed else "no benchmark finished"
        return [side.name, "", "", why]
    throughput = side.throughputs[work]
    return [
        side.name,
        f"{throughput.tokens_per_second:,.0f}",
        f"{throughput.examples_per_second:,.1f}",
        format_ratio(side.ratios[work]) if side.is_baseline else "",
    ]


def _whole_job(sides: list[SideSummary], fastest: SideSummary) -> Iterator[Element]:
    yield Text(
        "Start-up and compilation are a first run's, with empty caches. The whole job is "
        "projected: those two, plus every training step at the timed ratio, without evaluation. "
        "From the break-even step on, tfbert is ahead. Memory is the process's peak in training."
    )
    projections = {each.name: each.projection for each in sides if each.projection}
    rows = [_cost_row(each, each.projection) for each in sides if each.projection]
    yield Grid(_COST_COLUMNS, rows)
    draw = partial(plots.time_against_steps, projections, fastest.name, fastest.break_even_step)
    yield Plot("Time against steps", draw)


def _cost_row(side: SideSummary, projection: Extrapolation) -> list[str]:
    if not side.is_baseline:
        break_even = ""
    elif side.break_even_step is None:
        break_even = "never"
    else:
        break_even = str(side.break_even_step)
    return [
        side.name,
        duration(side.startup_seconds or 0.0),
        duration(side.compile_seconds or 0.0),
        duration(projection.job_seconds),
        break_even,
        f"{(side.peak_memory_bytes or 0) / 2**30:.1f} GiB",
        f"{side.timed_real_token_share:.0%}, {side.epoch_real_token_share:.0%}",
    ]


def ablation_section(result: Ablation) -> Iterator[Element]:
    yield Text(
        "tfbert's own training step, with one change at a time. Each variant was timed against the "
        "one before it. A rate is the computed tokens per second, times the share of real tokens "
        "in that batching's epoch."
    )
    yield Grid(
        ["Variant", "Tokens/s", "Gain"], [_variant_row(variant) for variant in result.variants]
    )
    if any(variant.gain for variant in result.variants):
        yield Plot("Gain of each speed-up", partial(plots.ablation, result.variants), 2.8)


def _variant_row(variant: Variant) -> list[str]:
    rate = f"{variant.tokens_per_second:,.0f}" if variant.tokens_per_second else ""
    gain = ""
    if variant.gain and variant.round_gains:
        gain = format_ratio(Ratio.of(variant.gain, variant.round_gains))
    elif variant.failed:
        gain = f"failed: {variant.failed}"
    elif variant.skipped:
        gain = f"skipped: {variant.skipped}"
    return [variant.name, rate, gain]
