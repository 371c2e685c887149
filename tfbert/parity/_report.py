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
    Ladder,
    Numerics,
    Speed,
    StageResults,
    Verdict,
    Work,
)
from tfbert.parity._summary import ContenderSummary, fastest_rival, summarize_contenders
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
        """The worst of the stages' verdicts. The ladder compares nothing, and has none."""
        verdicts: list[Verdict] = []
        if set(self.unfinished) - {"ladder"}:
            verdicts.append("inconclusive")
        for name, result in self.stages.finished().items():
            if isinstance(result, Failure):
                if name != "ladder":
                    verdicts.append("inconclusive")
            elif not isinstance(result, Ladder):
                verdicts.append(result.verdict)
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
    def contenders(self) -> dict[str, ContenderSummary]:
        return summarize_contenders(self.stages, self.about.job.real_tokens, self.about.job.steps)

    def fastest_rival(self, work: Work) -> ContenderSummary | None:
        """Return the rival against which tfbert did worst, or None if no race finished."""
        speed = self.stages.speed
        name = fastest_rival(speed, work) if isinstance(speed, Speed) else None
        return self.contenders[name] if name else None

    def to_json(self) -> str:
        content = {
            "format_version": VERSION,
            "verdict": self.verdict,
            "first_divergence": self.first_divergence,
            "divergence": to_plain(self.divergence),
            "unfinished": self.unfinished,
            "headline": {work: self._headline_json(work) for work in WORKS},
            "contenders": {name: _contender_json(each) for name, each in self.contenders.items()},
            "stages": to_plain(self.stages),
            **to_plain(self.about),
        }
        return to_json(content, indent=1) + "\n"

    def _headline_json(self, work: Work) -> dict[str, object] | None:
        rival = self.fastest_rival(work)
        if rival is None:
            return None
        ratio = rival.ratios[work]
        return {
            "rival": rival.name,
            "ratio": ratio.overall,
            "range": [ratio.lowest, ratio.highest],
            "interval": ratio.interval,
        }


def _contender_json(contender: ContenderSummary) -> dict[str, object]:
    """Flatten a summary. A few keys are always there, and the others only where measured."""
    entry: dict[str, object] = {
        "train_tokens_per_second": None,
        "predict_tokens_per_second": None,
        "peak_memory_bytes": contender.peak_memory_bytes,
        "scores": contender.scores,
    }
    if contender.is_rival:
        entry["train_ratio"] = None
        entry["predict_ratio"] = None

    measured: dict[str, object] = {
        "startup_seconds": contender.startup_seconds,
        "compile_seconds": contender.compile_seconds,
        "step_seconds": contender.step_seconds,
        "epoch_real_token_share": contender.epoch_real_token_share,
        "timed_real_token_share": contender.timed_real_token_share,
        "failed": contender.failed,
    }
    for work, throughput in contender.throughputs.items():
        measured[f"{work}_tokens_per_second"] = throughput.tokens_per_second
        measured[f"{work}_examples_per_second"] = throughput.examples_per_second
        measured[f"{work}_share_of_limit"] = throughput.share_of_limit
    for work, ratio in contender.ratios.items():
        measured[f"{work}_ratio"] = ratio.overall
        measured[f"{work}_ratio_range"] = [ratio.lowest, ratio.highest]
        measured[f"{work}_ratio_interval"] = ratio.interval
    entry |= {key: value for key, value in measured.items() if value is not None}

    if contender.projection:
        entry["step_seconds"] = contender.projection.step_seconds
        entry["job_seconds"] = contender.projection.job_seconds
        if contender.is_rival:
            entry["break_even_step"] = contender.break_even_step
    return entry
