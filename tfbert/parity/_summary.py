"""Gather what the stages measured of each side, and project the whole job's time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from tfbert.parity._baselines import TORCH_TUNED
from tfbert.parity._benchmark import computed_tokens, interval, token_rate, total_seconds
from tfbert.parity._results import (
    WORKS,
    Accuracy,
    BaselineResult,
    OurResult,
    Speed,
    StageResults,
    Turn,
    Work,
)

# A backward pass is twice the FLOPs of a forward pass.
FORWARD_PASSES: dict[Work, int] = {"train": 3, "predict": 1}


@dataclass(frozen=True)
class Throughput:
    tokens_per_second: float
    examples_per_second: float
    share_of_limit: float | None = None  # of the best matrix multiplication's rate; only tfbert's


@dataclass(frozen=True)
class Ratio:
    """One side's rate over another's: overall, and in its worst and best round."""

    overall: float
    lowest: float
    highest: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, overall: float, by_round: list[float]) -> Self:
        return cls(overall, min(by_round), max(by_round), interval(overall, by_round))


@dataclass(frozen=True)
class Extrapolation:
    """How long a side would take to train, without evaluation."""

    overhead_seconds: float  # start-up and compilation
    step_seconds: float
    steps: int

    @property
    def job_seconds(self) -> float:
        return self.seconds_until(self.steps)

    def seconds_until(self, step: float) -> float:
        return self.overhead_seconds + step * self.step_seconds


@dataclass(frozen=True)
class SideSummary:
    """A field is None or empty where the stage that measures it did not run or finish."""

    name: str
    scores: list[float] = field(default_factory=list)  # by seed
    throughputs: dict[Work, Throughput] = field(default_factory=dict)
    ratios: dict[Work, Ratio] = field(default_factory=dict)  # tfbert's rate over this baseline's
    startup_seconds: float | None = None
    compile_seconds: float | None = None
    step_seconds: float | None = None  # in tfbert's warm-up
    peak_memory_bytes: int | None = None
    timed_real_token_share: float | None = None
    epoch_real_token_share: float | None = None
    projection: Extrapolation | None = None
    break_even_step: int | None = None
    failed: str | None = None

    @property
    def is_baseline(self) -> bool:
        return self.name != "tfbert"


def summarize_sides(stages: StageResults, real_tokens: float, steps: int) -> dict[str, SideSummary]:
    """Return a summary by name, tfbert's first. `real_tokens` and `steps` are the whole job's."""
    summaries = {"tfbert": SideSummary("tfbert")}
    if isinstance(stages.speed, Speed):
        ours = _our_summary(stages.speed, real_tokens, steps)
        summaries["tfbert"] = ours
        for name, result in stages.speed.baselines.items():
            summaries[name] = _baseline_summary(name, result, ours.projection)
    if isinstance(stages.accuracy, Accuracy):
        scores = stages.accuracy.scores
        for name, own_scores in (("tfbert", scores.tfbert), (TORCH_TUNED.name, scores.pytorch)):
            summary = summaries.get(name, SideSummary(name))
            summaries[name] = replace(summary, scores=own_scores)
    return summaries


def fastest_baseline(speed: Speed, work: Work) -> str | None:
    """Return the baseline against which tfbert's ratio is lowest, at the job's own precision."""
    ratios = {}
    for name, result in speed.baselines.items():
        benchmark = result.benchmarks.get(work)
        if benchmark and not result.other_precision:
            ratios[name] = benchmark.ratio
    return min(ratios, key=lambda name: ratios[name], default=None)


def break_even(ours: Extrapolation, theirs: Extrapolation) -> int | None:
    """Return the step from which tfbert stays ahead, or None if there is none."""
    gain_per_step = theirs.step_seconds - ours.step_seconds
    if gain_per_step <= 0:
        return None
    head_start = ours.overhead_seconds - theirs.overhead_seconds
    return max(0, math.ceil(head_start / gain_per_step))


def _our_summary(speed: Speed, real_tokens: float, steps: int) -> SideSummary:
    """Summarize tfbert, with its rates from the benchmarks against the fastest baselines."""
    ours = speed.tfbert
    throughputs = {}
    timed_share = None
    projection = None
    for work in WORKS:
        baseline = fastest_baseline(speed, work)
        if baseline is None:
            continue
        benchmark = speed.baselines[baseline].benchmarks[work]
        turns, _ = benchmark.turns
        flops_per_token = speed.forward_flops_per_token * FORWARD_PASSES[work]
        share_of_limit = token_rate(turns) * flops_per_token / speed.matmul_rate
        throughputs[work] = _throughput(turns, benchmark.examples, share_of_limit)
        if work == "train":
            timed_share = _real_token_share(turns)
            step_seconds = real_tokens / steps / token_rate(turns)
            projection = Extrapolation(_overhead_seconds(ours), step_seconds, steps)
    return SideSummary(
        "tfbert",
        throughputs=throughputs,
        startup_seconds=ours.startup_seconds,
        compile_seconds=ours.compile_seconds,
        step_seconds=ours.step_seconds,
        peak_memory_bytes=ours.peak_memory_bytes,
        timed_real_token_share=timed_share,
        epoch_real_token_share=ours.epoch_real_token_share,
        projection=projection,
    )


def _baseline_summary(name: str, result: BaselineResult, ours: Extrapolation | None) -> SideSummary:
    throughputs = {}
    ratios = {}
    for work, benchmark in result.benchmarks.items():
        _, turns = benchmark.turns
        throughputs[work] = _throughput(turns, benchmark.examples)
        ratios[work] = Ratio.of(benchmark.ratio, benchmark.round_ratios)
    projection = None
    if ours and result.train:
        # By its ratio and not its rate, since the machine's speed drifts between benchmarks.
        step_seconds = ours.step_seconds * result.train.ratio
        projection = Extrapolation(_overhead_seconds(result), step_seconds, ours.steps)
    return SideSummary(
        name,
        throughputs=throughputs,
        ratios=ratios,
        startup_seconds=result.startup_seconds,
        compile_seconds=result.compile_seconds,
        peak_memory_bytes=result.peak_memory_bytes,
        timed_real_token_share=_real_token_share(result.train.turns[1]) if result.train else None,
        epoch_real_token_share=result.epoch_real_token_share,
        projection=projection,
        break_even_step=break_even(ours, projection) if ours and projection else None,
        failed=result.failed,
    )


def _throughput(
    turns: Sequence[Turn], examples: int, share_of_limit: float | None = None
) -> Throughput:
    return Throughput(token_rate(turns), examples / total_seconds(turns), share_of_limit)


def _real_token_share(turns: Sequence[Turn]) -> float:
    return sum(turn.tokens for turn in turns) / computed_tokens(turns)


def _overhead_seconds(result: OurResult | BaselineResult) -> float:
    return (result.startup_seconds or 0.0) + (result.compile_seconds or 0.0)
