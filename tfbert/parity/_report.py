"""A whole report: the stages' results and what was measured, as a value and as report.json."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import JsonValue

from tfbert._base.files import to_json
from tfbert._base.stored_formats import VERSION, upgraded
from tfbert.parity._json import from_plain, to_plain
from tfbert.parity._results import (
    WORKS,
    Accuracy,
    Comparison,
    Failure,
    Numerics,
    Speed,
    StageResults,
    Verdict,
    Work,
)
from tfbert.parity._summary import SideSummary, fastest_baseline, summarize_sides
from tfbert.parity._verdict import overall


@dataclass(frozen=True, kw_only=True)
class JobFacts:
    task: str
    train_rows: int
    eval_rows: int
    steps: int
    real_tokens: float  # over all the steps, without padding


@dataclass(frozen=True, kw_only=True)
class Hardware:
    processor: str
    cpu_has_bfloat16: bool
    threads: int
    memory_gib: int
    system: str


@dataclass(frozen=True, kw_only=True)
class About:
    """What a reader needs to repeat the measurements. The fields' names are keys in report.json."""

    date: str
    command: str
    job: JobFacts
    settings: dict[str, JsonValue]  # those of the RunConfig, which differ from release to release
    hardware: Hardware
    versions: dict[str, str]


@dataclass(frozen=True)
class Report:
    about: About
    stages: StageResults
    unfinished: list[str]  # the stages that were asked for and have no result yet

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a report.json. Its other keys follow from the ones that are read."""
        stored = upgraded(json.loads(path.read_bytes()), path)
        stages = from_plain(StageResults, stored["stages"])
        return cls(from_plain(About, stored), stages, stored["unfinished"])

    @property
    def verdict(self) -> Verdict:
        """The worst of the stages' verdicts. The ablation compares nothing, and has none."""
        verdicts: list[Verdict] = ["inconclusive" for name in self.unfinished if name != "ladder"]
        for result in (self.stages.numerics, self.stages.speed, self.stages.accuracy):
            if result:
                verdicts.append("inconclusive" if isinstance(result, Failure) else result.verdict)
        return overall(verdicts)

    @property
    def divergence(self) -> Comparison | None:
        """The first comparison of numbers that failed."""
        for result in (self.stages.numerics, self.stages.speed):
            if isinstance(result, Numerics | Speed) and result.divergence:
                return result.divergence
        return None

    @property
    def first_divergence(self) -> str | None:
        if self.divergence:
            return self.divergence.stage
        accuracy = self.stages.accuracy
        if isinstance(accuracy, Accuracy) and accuracy.verdict == "differs":
            return "accuracy"
        return None

    @cached_property
    def sides(self) -> dict[str, SideSummary]:
        return summarize_sides(self.stages, self.about.job.real_tokens, self.about.job.steps)

    def fastest_baseline(self, work: Work) -> SideSummary | None:
        """Return the baseline against which tfbert did worst, or None if no benchmark finished."""
        speed = self.stages.speed
        name = fastest_baseline(speed, work) if isinstance(speed, Speed) else None
        return self.sides[name] if name else None

    def to_json(self) -> str:
        content = {
            "format_version": VERSION,
            "verdict": self.verdict,
            "first_divergence": self.first_divergence,
            "divergence": to_plain(self.divergence),
            "unfinished": self.unfinished,
            "headline": {work: self._headline_json(work) for work in WORKS},
            "contenders": {name: _side_json(each) for name, each in self.sides.items()},
            "stages": to_plain(self.stages),
            **to_plain(self.about),
        }
        return to_json(content, indent=1) + "\n"

    def _headline_json(self, work: Work) -> dict[str, object] | None:
        baseline = self.fastest_baseline(work)
        if baseline is None:
            return None
        ratio = baseline.ratios[work]
        return {
            "rival": baseline.name,
            "ratio": ratio.overall,
            "range": [ratio.lowest, ratio.highest],
            "interval": ratio.interval,
        }


def _side_json(side: SideSummary) -> dict[str, object]:
    """Flatten a summary. A few keys are always there, and the others only where measured."""
    entry: dict[str, object] = {
        "train_tokens_per_second": None,
        "predict_tokens_per_second": None,
        "peak_memory_bytes": side.peak_memory_bytes,
        "scores": side.scores,
    }
    if side.is_baseline:
        entry["train_ratio"] = None
        entry["predict_ratio"] = None

    measured: dict[str, object] = {
        "startup_seconds": side.startup_seconds,
        "compile_seconds": side.compile_seconds,
        "step_seconds": side.step_seconds,
        "epoch_real_token_share": side.epoch_real_token_share,
        "timed_real_token_share": side.timed_real_token_share,
        "failed": side.failed,
    }
    for work, throughput in side.throughputs.items():
        measured[f"{work}_tokens_per_second"] = throughput.tokens_per_second
        measured[f"{work}_examples_per_second"] = throughput.examples_per_second
        measured[f"{work}_share_of_limit"] = throughput.share_of_limit
    for work, ratio in side.ratios.items():
        measured[f"{work}_ratio"] = ratio.overall
        measured[f"{work}_ratio_range"] = [ratio.lowest, ratio.highest]
        measured[f"{work}_ratio_interval"] = ratio.interval
    entry |= {key: value for key, value in measured.items() if value is not None}

    if side.projection:
        entry["step_seconds"] = side.projection.step_seconds
        entry["job_seconds"] = side.projection.job_seconds
        if side.is_baseline:
            entry["break_even_step"] = side.break_even_step
    return entry
