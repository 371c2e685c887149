"""The ladder: from a plain eager loop to tfbert, one change at a time."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from tfbert._base.console import say, stage, warn
from tfbert.parity._arena import Arena, varied
from tfbert.parity._race import Pace, race
from tfbert.parity._worker import Failed, Worker


@dataclass(frozen=True)
class _Rung:
    worker: Worker
    steps: int
    real_share: float

    def turn(self, number: int) -> dict[str, Any]:
        # A few buckets are no fair sample of an epoch's padding, so its known share is used.
        turn = self.worker.ask("train", steps=self.steps)
        return {"seconds": turn["seconds"], "tokens": turn["computed_tokens"] * self.real_share}


def run_ladder(arena: Arena, pace: Pace) -> dict[str, Any]:
    """Each rung races the one below it."""
    plain = {
        "batching": "fixed",
        "precision": "float32",
        "xla": "off",
        "eager": True,
        "prefetch": False,
    }
    changes: dict[str, dict[str, Any]] = {
        "eager float32, padded": plain,
        "graph mode": {"eager": False},
        "prefetch": {"prefetch": True},
        "bucketing": {"batching": "bucket"},
        "mixed precision": {"precision": arena.job.config.precision},
        "XLA": {"xla": "on"},
        "packing": {"batching": "pack"},
    }
    rungs: list[dict[str, Any]] = []
    state: dict[str, Any] = {}
    below: tuple[_Rung, dict[str, Any]] | None = None
    with ExitStack() as stack:
        for name, change in changes.items():
            rungs.append(entry := {"name": name})
            if state | change == state:
                entry["skipped"] = "this job runs in float32"
                continue
            state |= change
            worker = stack.enter_context(arena.start("tfbert"))
            try:
                rung = _start(arena, worker, name, state, pace)
                if below:
                    result = race(rung.turn, below[0].turn, pace.rounds, name)
                    below[1].setdefault("tokens_per_second", result["rates"][1])
                    entry |= {"gain": result["ratio"], "round_gains": result["round_ratios"]}
                    entry |= {"over": below[1]["name"], "tokens_per_second": result["rates"][0]}
                    say("Ladder", f"{name}: {result['ratio']:.2f}x")
                    below[0].worker.stop()
                below = rung, entry
            except Failed as failure:
                warn(f"the ladder's rung {name!r} failed: {failure.reason}")
                entry["failed"] = failure.reason
                worker.stop()
                if below and not below[0].worker.is_alive:
                    below = None
    return {"rungs": rungs}


def _start(arena: Arena, worker: Worker, name: str, state: dict[str, Any], pace: Pace) -> _Rung:
    settings = {key: state[key] for key in ("batching", "precision", "xla")}
    modes = {key: state[key] for key in ("eager", "prefetch")}
    with stage("Ladder", f"warming up {name}"):
        started = worker.ask("start_training", rows=None, settings=settings, **modes)
    plan = varied(arena.job, None, settings).plan
    return _Rung(
        worker, pace.steps(started["step_seconds"], len(plan.layouts)), plan.real_token_share
    )
