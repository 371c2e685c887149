"""The report's sections on speed: the races against rivals, and the ladder."""

from collections.abc import Iterator
from functools import partial

from tfbert._base.console import duration
from tfbert._reports.page import Element, Grid, Plot, Text
from tfbert.parity._pages import plots
from tfbert.parity._pages.wording import format_error, format_ratio
from tfbert.parity._report import Report
from tfbert.parity._results import Ladder, Rung, Speed, Work
from tfbert.parity._rivals import RIVALS
from tfbert.parity._summary import ContenderSummary, Extrapolation, Ratio

_TITLES: dict[Work, str] = {"train": "Training", "predict": "Prediction"}
_COST_COLUMNS = [
    "Contender",
    "Start-up",
    "Compiling",
    "Whole job",
    "Break-even step",
    "Peak memory",
    "Real tokens: timed, epoch",
]


def speed_section(report: Report, result: Speed) -> Iterator[Element]:
    ours = report.contenders["tfbert"]
    raced = [ours, *(report.contenders[name] for name in result.rivals)]
    yield Text(
        f"tfbert raced each rival for {result.rounds} rounds or more, taking turns, after a "
        "warm-up, with the same examples and threads. A ratio is tfbert's rate over the "
        "rival's within their race; trust it over the rates, which drift. tfbert's rates are from "
        "its race with the fastest rival at the job's precision. Only "
        f"real tokens count. The timed texts have {result.timed_mean_length:.1f} tokens on "
        f"average, and all texts {result.mean_length:.1f}. The timed prediction code's logits "
        f"have an error of {format_error(result.check.error)} against PyTorch's (tolerance "
        f"{format_error(result.check.tolerance)})."
    )
    yield Grid(["Rival", "Set-up"], [[name, RIVALS[name].description] for name in result.rivals])
    for work, title in _TITLES.items():
        entrants = [each for each in raced if _does(each, work)]
        rows = [_throughput_row(contender, work) for contender in entrants]
        yield Grid([title, "Tokens/s", "Examples/s", "tfbert's ratio"], rows)
        if work in ours.throughputs:
            yield Plot(title, partial(plots.throughput, raced, work), 1.0 + 0.3 * len(raced))
            yield Text(
                f"tfbert reaches {ours.throughputs[work].share_of_limit:.0%} of the limit that "
                "this machine's best matrix multiplication "
                f"({result.product_rate / 1e9:,.0f} GFLOP/s) sets for a plain encoder with no "
                "padding."
            )
    fastest = report.fastest_rival("train")
    if fastest:
        yield from _whole_job(raced, fastest)


def _does(contender: ContenderSummary, work: Work) -> bool:
    return work == "predict" or not contender.is_rival or RIVALS[contender.name].trains


def _throughput_row(contender: ContenderSummary, work: Work) -> list[str]:
    if work not in contender.throughputs:
        why = f"failed: {contender.failed}" if contender.failed else "no race finished"
        return [contender.name, "", "", why]
    throughput = contender.throughputs[work]
    return [
        contender.name,
        f"{throughput.tokens_per_second:,.0f}",
        f"{throughput.examples_per_second:,.1f}",
        format_ratio(contender.ratios[work]) if contender.is_rival else "",
    ]


def _whole_job(raced: list[ContenderSummary], fastest: ContenderSummary) -> Iterator[Element]:
    yield Text(
        "Start-up and compilation are a first run's, with empty caches. The whole job is "
        "projected: those two, plus every training step at the raced ratio, without evaluation. "
        "From the break-even step on, tfbert is ahead. Memory is the process's peak in training."
    )
    projections = {each.name: each.projection for each in raced if each.projection}
    rows = [_cost_row(each, each.projection) for each in raced if each.projection]
    yield Grid(_COST_COLUMNS, rows)
    draw = partial(plots.time_against_steps, projections, fastest.name, fastest.break_even_step)
    yield Plot("Time against steps", draw)


def _cost_row(contender: ContenderSummary, projection: Extrapolation) -> list[str]:
    if not contender.is_rival:
        break_even = ""
    elif contender.break_even_step is None:
        break_even = "never"
    else:
        break_even = str(contender.break_even_step)
    return [
        contender.name,
        duration(contender.startup_seconds or 0.0),
        duration(contender.compile_seconds or 0.0),
        duration(projection.job_seconds),
        break_even,
        f"{(contender.peak_memory_bytes or 0) / 2**30:.1f} GiB",
        f"{contender.timed_real_token_share:.0%}, {contender.epoch_real_token_share:.0%}",
    ]


def ladder_section(result: Ladder) -> Iterator[Element]:
    yield Text(
        "tfbert's own training step, with one change at a time. Each rung raced the one before it. "
        "A rate is the computed tokens per second, times the share of real tokens in that "
        "batching's epoch."
    )
    yield Grid(["Rung", "Tokens/s", "Gain"], [_rung_row(rung) for rung in result.rungs])
    if any(rung.gain for rung in result.rungs):
        yield Plot("The ladder", partial(plots.ladder, result.rungs), 2.8)


def _rung_row(rung: Rung) -> list[str]:
    rate = f"{rung.tokens_per_second:,.0f}" if rung.tokens_per_second else ""
    gain = ""
    if rung.gain and rung.round_gains:
        gain = format_ratio(Ratio.of(rung.gain, rung.round_gains))
    elif rung.failed:
        gain = f"failed: {rung.failed}"
    elif rung.skipped:
        gain = f"skipped: {rung.skipped}"
    return [rung.name, rate, gain]
