"""The ablation: from a plain eager loop to tfbert, one speed-up at a time."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from tfbert._base.console import say, stage, warn
from tfbert._contracts.job import Job
from tfbert.parity._benchmark import Pace, benchmark, computed_tokens
from tfbert.parity._process import SideError, SideProcess
from tfbert.parity._results import Ablation, Turn, Variant, WarmUp
from tfbert.parity._workspace import Workspace, job_variant


@dataclass(frozen=True)
class _Mode:
    """How a variant trains. The defaults have no speed-up."""

    eager: bool = True
    prefetch: bool = False
    batching: str = "fixed"
    precision: str = "float32"
    xla: str = "off"


@dataclass(frozen=True)
class _Runner:
    """A variant whose process has warmed up."""

    name: str
    process: SideProcess
    steps_per_turn: int
    real_token_share: float

    def take_turn(self, round_number: int) -> Turn:
        turn = self.process.ask("train", Turn, steps=self.steps_per_turn)
        # A few buckets are no fair sample of an epoch's padding, so its known share is used.
        return Turn(seconds=turn.seconds, tokens=computed_tokens([turn]) * self.real_token_share)


def run_ablation(workspace: Workspace, pace: Pace) -> Ablation:
    """Time each variant against the last one before it that works."""
    variants: dict[str, Variant] = {}
    mode = _Mode()
    previous = None
    with ExitStack() as processes:
        for name, change in _changes(workspace.job.config.precision).items():
            if change == {"precision": "float32"}:
                variants[name] = Variant(name=name, skipped="this job runs in float32")
                continue
            mode = replace(mode, **change)
            variants[name] = Variant(name=name)
            process = processes.enter_context(workspace.start("tfbert"))
            try:
                runner = _warm_up(name, process, workspace.job, mode, pace)
                if previous:
                    variants[name], previous_rate = _time_against(runner, previous, pace)
                    earlier = variants[previous.name]
                    if earlier.tokens_per_second is None:  # it had none to be timed against
                        variants[previous.name] = replace(earlier, tokens_per_second=previous_rate)
                    previous.process.stop()
                previous = runner
            except SideError as error:
                warn(f"the ablation's variant {name!r} failed: {error.reason}")
                variants[name] = Variant(name=name, failed=error.reason)
                process.stop()
                if previous and not previous.process.is_alive:
                    previous = None
    return Ablation(list(variants.values()))


def _changes(precision: str) -> dict[str, dict[str, Any]]:
    """Return what each variant changes in the mode of the one before it."""
    return {
        "eager float32, padded": {},
        "graph mode": {"eager": False},
        "prefetch": {"prefetch": True},
        "bucketing": {"batching": "bucket"},
        "mixed precision": {"precision": precision},
        "XLA": {"xla": "on"},
        "packing": {"batching": "pack"},
    }


def _warm_up(name: str, process: SideProcess, job: Job, mode: _Mode, pace: Pace) -> _Runner:
    settings = {"batching": mode.batching, "precision": mode.precision, "xla": mode.xla}
    with stage("Ablation", f"warming up {name}"):
        warm_up = process.ask(
            "start_training", WarmUp, settings=settings, eager=mode.eager, prefetch=mode.prefetch
        )
    plan = job_variant(job, settings).plan
    steps = pace.steps(warm_up.step_seconds, least=len(plan.layouts))
    return _Runner(name, process, steps, plan.real_token_share)


def _time_against(runner: _Runner, previous: _Runner, pace: Pace) -> tuple[Variant, float]:
    """Return the variant's result, and the previous variant's tokens per second."""
    result = benchmark(runner.take_turn, previous.take_turn, pace, runner.name)
    say("Ablation", f"{runner.name}: {result.ratio:.2f}x")
    rate, previous_rate = result.rates
    variant = Variant(
        name=runner.name,
        gain=result.ratio,
        round_gains=result.round_ratios,
        over=previous.name,
        tokens_per_second=rate,
    )
    return variant, previous_rate
