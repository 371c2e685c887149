"""The ladder: from a plain eager loop to tfbert, one speed-up at a time."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

from tfbert._base.console import say, stage, warn
from tfbert._contracts.job import Job
from tfbert.parity._process import ContenderError, ContenderProcess
from tfbert.parity._race import Pace, computed_tokens, race
from tfbert.parity._results import Ladder, Rung, Turn, WarmUp
from tfbert.parity._workspace import Workspace, job_variant


@dataclass(frozen=True)
class _Mode:
    """How a rung trains. The defaults have no speed-up."""

    eager: bool = True
    prefetch: bool = False
    batching: str = "fixed"
    precision: str = "float32"
    xla: str = "off"


@dataclass(frozen=True)
class _Runner:
    """A rung whose process has warmed up."""

    name: str
    process: ContenderProcess
    steps_per_turn: int
    real_token_share: float

    def take_turn(self, round_number: int) -> Turn:
        turn = self.process.ask("train", Turn, steps=self.steps_per_turn)
        # A few buckets are no fair sample of an epoch's padding, so its known share is used.
        return Turn(seconds=turn.seconds, tokens=computed_tokens([turn]) * self.real_token_share)


def run_ladder(workspace: Workspace, pace: Pace) -> Ladder:
    """Race each rung against the last one below it that works."""
    rungs: dict[str, Rung] = {}
    previous_mode = None
    below = None
    with ExitStack() as processes:
        for name, mode in _modes(workspace.job.config.precision).items():
            if mode == previous_mode:
                rungs[name] = Rung(name=name, skipped="this job runs in float32")
                continue
            previous_mode = mode
            rungs[name] = Rung(name=name)
            process = processes.enter_context(workspace.start("tfbert"))
            try:
                runner = _warm_up(name, process, workspace.job, mode, pace)
                if below:
                    rungs[name], rate_below = _race_rungs(runner, below, pace)
                    if rungs[below.name].tokens_per_second is None:  # it had no rung to race
                        rungs[below.name] = replace(rungs[below.name], tokens_per_second=rate_below)
                    below.process.stop()
                below = runner
            except ContenderError as error:
                warn(f"the ladder's rung {name!r} failed: {error.reason}")
                rungs[name] = Rung(name=name, failed=error.reason)
                process.stop()
                if below and not below.process.is_alive:
                    below = None
    return Ladder(list(rungs.values()))


def _modes(precision: str) -> dict[str, _Mode]:
    """Return each rung's mode by its name, from the bottom up."""
    plain = _Mode()
    graph = replace(plain, eager=False)
    prefetched = replace(graph, prefetch=True)
    bucketed = replace(prefetched, batching="bucket")
    mixed = replace(bucketed, precision=precision)
    compiled = replace(mixed, xla="on")
    packed = replace(compiled, batching="pack")
    return {
        "eager float32, padded": plain,
        "graph mode": graph,
        "prefetch": prefetched,
        "bucketing": bucketed,
        "mixed precision": mixed,
        "XLA": compiled,
        "packing": packed,
    }


def _warm_up(name: str, process: ContenderProcess, job: Job, mode: _Mode, pace: Pace) -> _Runner:
    settings = {"batching": mode.batching, "precision": mode.precision, "xla": mode.xla}
    with stage("Ladder", f"warming up {name}"):
        warm_up = process.ask(
            "start_training", WarmUp, settings=settings, eager=mode.eager, prefetch=mode.prefetch
        )
    plan = job_variant(job, settings).plan
    steps = pace.steps(warm_up.step_seconds, least=len(plan.layouts))
    return _Runner(name, process, steps, plan.real_token_share)


def _race_rungs(runner: _Runner, below: _Runner, pace: Pace) -> tuple[Rung, float]:
    """Return the upper rung's result, and the lower rung's tokens per second."""
    result = race(runner.take_turn, below.take_turn, pace, runner.name)
    say("Ladder", f"{runner.name}: {result.ratio:.2f}x")
    rate, rate_below = result.rates
    rung = Rung(
        name=runner.name,
        gain=result.ratio,
        round_gains=result.round_ratios,
        over=below.name,
        tokens_per_second=rate,
    )
    return rung, rate_below
