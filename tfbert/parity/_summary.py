"""Gather what the stages measured of each contender, and project the whole job's time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from tfbert.parity._race import computed_tokens, interval, token_rate, total_seconds
from tfbert.parity._results import (
    WORKS,
    Accuracy,
    Race,
    RivalResult,
    Speed,
    StageResults,
    Turn,
    Work,
)
from tfbert.parity._rivals import TORCH_TUNED

# A backward pass is twice the arithmetic of a forward pass.
FORWARD_PASSES: dict[Work, int] = {"train": 3, "predict": 1}


@dataclass(frozen=True)
class Throughput:
    tokens_per_second: float
    examples_per_second: float
    share_of_limit: float | None = None  # of the best matrix multiplication's rate; only tfbert's


@dataclass(frozen=True)
class Ratio:
    """One contender's rate over another's: in a whole race, and in its worst and best round."""

    overall: float
    lowest: float
    highest: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, overall: float, by_round: list[float]) -> Self:
        return cls(overall, min(by_round), max(by_round), interval(overall, by_round))


@dataclass(frozen=True)
class Extrapolation:
    """How long a contender would take to train, without evaluation."""

    overhead_seconds: float  # start-up and compilation
    step_seconds: float
    steps: int

    @property
    def job_seconds(self) -> float:
        return self.seconds_until(self.steps)

    def seconds_until(self, step: float) -> float:
        return self.overhead_seconds + step * self.step_seconds


@dataclass(frozen=True)
class ContenderSummary:
    """A field is None or empty where the stage that measures it did not run or finish."""

    name: str
    scores: list[float] = field(default_factory=list)  # by seed
    throughputs: dict[Work, Throughput] = field(default_factory=dict)
    ratios: dict[Work, Ratio] = field(default_factory=dict)  # tfbert's rate over this rival's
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
    def is_rival(self) -> bool:
        return self.name != "tfbert"


def summarize_contenders(
    stages: StageResults, real_tokens: float, steps: int
) -> dict[str, ContenderSummary]:
    """Return a summary by name, tfbert's first. `real_tokens` and `steps` are the whole job's."""
    summaries = {"tfbert": ContenderSummary("tfbert")}
    if isinstance(stages.speed, Speed):
        summaries["tfbert"] = _our_summary(stages.speed)
        for name, result in stages.speed.rivals.items():
            summaries[name] = _rival_summary(name, result)
        summaries = _with_projections(summaries, real_tokens, steps)
    if isinstance(stages.accuracy, Accuracy):
        scores = stages.accuracy.scores
        for name, own_scores in (("tfbert", scores.tfbert), (TORCH_TUNED.name, scores.pytorch)):
            summary = summaries.get(name, ContenderSummary(name))
            summaries[name] = replace(summary, scores=own_scores)
    return summaries


def fastest_rival(speed: Speed, work: Work) -> str | None:
    """Return the name of the rival against which tfbert's ratio is lowest."""
    races = _finished_races(speed, work)
    return min(races, key=lambda name: races[name].ratio, default=None)


def break_even(ours: Extrapolation, theirs: Extrapolation) -> int | None:
    """Return the step from which tfbert stays ahead, or None if there is none."""
    gain_per_step = theirs.step_seconds - ours.step_seconds
    if gain_per_step <= 0:
        return None
    head_start = ours.overhead_seconds - theirs.overhead_seconds
    return max(0, math.ceil(head_start / gain_per_step))


def _finished_races(speed: Speed, work: Work) -> dict[str, Race]:
    """Return those at the job's own precision."""
    rivals = speed.rivals.items()
    races = {name: result.race(work) for name, result in rivals if not result.other_precision}
    return {name: race for name, race in races.items() if race}


def _our_summary(speed: Speed) -> ContenderSummary:
    """Summarize tfbert, with its rates from the races against the fastest rivals."""
    throughputs = {}
    timed_share = None
    for work in WORKS:
        rival = fastest_rival(speed, work)
        if rival is None:
            continue
        race = _finished_races(speed, work)[rival]
        turns, _ = race.turns
        flops_per_token = speed.forward_flops_per_token * FORWARD_PASSES[work]
        share_of_limit = token_rate(turns) * flops_per_token / speed.product_rate
        throughputs[work] = _throughput(turns, race.examples, share_of_limit)
        if work == "train":
            timed_share = _real_token_share(turns)
    return ContenderSummary(
        "tfbert",
        throughputs=throughputs,
        startup_seconds=speed.tfbert.startup_seconds,
        compile_seconds=speed.tfbert.compile_seconds,
        step_seconds=speed.tfbert.step_seconds,
        peak_memory_bytes=speed.tfbert.peak_memory_bytes,
        timed_real_token_share=timed_share,
        epoch_real_token_share=speed.tfbert.epoch_real_token_share,
    )


def _rival_summary(name: str, result: RivalResult) -> ContenderSummary:
    throughputs = {}
    ratios = {}
    timed_share = None
    for work in WORKS:
        race = result.race(work)
        if race is None:
            continue
        _, turns = race.turns
        throughputs[work] = _throughput(turns, race.examples)
        ratios[work] = Ratio.of(race.ratio, race.round_ratios)
        if work == "train":
            timed_share = _real_token_share(turns)
    return ContenderSummary(
        name,
        throughputs=throughputs,
        ratios=ratios,
        startup_seconds=result.startup_seconds,
        compile_seconds=result.compile_seconds,
        peak_memory_bytes=result.peak_memory_bytes,
        timed_real_token_share=timed_share,
        epoch_real_token_share=result.epoch_real_token_share,
        failed=result.failed,
    )


def _throughput(
    turns: Sequence[Turn], examples: int, share_of_limit: float | None = None
) -> Throughput:
    return Throughput(token_rate(turns), examples / total_seconds(turns), share_of_limit)


def _real_token_share(turns: Sequence[Turn]) -> float:
    return sum(turn.tokens for turn in turns) / computed_tokens(turns)


def _with_projections(
    summaries: dict[str, ContenderSummary], real_tokens: float, steps: int
) -> dict[str, ContenderSummary]:
    """Add a projection for each contender that finished a training race."""
    ours = summaries["tfbert"]
    if "train" not in ours.throughputs:
        return summaries
    our_step_seconds = real_tokens / steps / ours.throughputs["train"].tokens_per_second
    our_projection = Extrapolation(_overhead_seconds(ours), our_step_seconds, steps)
    projected = summaries | {"tfbert": replace(ours, projection=our_projection)}
    for name, rival in summaries.items():
        if "train" in rival.ratios:
            # By its ratio and not its rate, since the machine's speed drifts between races.
            step_seconds = our_step_seconds * rival.ratios["train"].overall
            projection = Extrapolation(_overhead_seconds(rival), step_seconds, steps)
            step = break_even(our_projection, projection)
            projected[name] = replace(rival, projection=projection, break_even_step=step)
    return projected


def _overhead_seconds(contender: ContenderSummary) -> float:
    return (contender.startup_seconds or 0.0) + (contender.compile_seconds or 0.0)
