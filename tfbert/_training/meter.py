"""A run's speed, counted from the steps that really ran."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from tfbert._base.hardware import peak_memory, process_age

_KINDS = ("starting", "compiling", "waiting", "computing", "scoring", "saving")
_LONGEST_TIMELINE = 600

# Points in time, each with the seconds spent so far on each kind of work. A resume continues it.
Timeline = list[dict[str, float]]


@dataclass
class Tally:
    steps: int = 0
    examples: int = 0
    real_tokens: int = 0
    computed_tokens: int = 0
    seconds: float = 0.0

    def count(self, steps: int, examples: int, real_tokens: int, computed_tokens: int) -> None:
        self.steps += steps
        self.examples += examples
        self.real_tokens += real_tokens
        self.computed_tokens += computed_tokens


@dataclass
class Meter:
    """A shape's first step compiles it, so it is kept out of the rates."""

    first: Tally = field(default_factory=Tally)
    steady: Tally = field(default_factory=Tally)
    timeline: Timeline = field(default_factory=lambda: [dict.fromkeys(_KINDS, 0.0)])
    shapes: int = 0
    waiting: float = 0.0  # for input, within the steady steps
    seconds_to_first_step: float | None = None
    lap_start: float = field(default_factory=perf_counter)
    _waited: float = 0.0  # in this lap

    def wait(self, seconds: float) -> None:
        self.waiting += seconds
        self._waited += seconds

    def lap(self, kind: str) -> float:
        """Count the time since the last lap as work of this `kind`, and return it."""
        now = perf_counter()
        seconds = now - self.lap_start
        self._extend_timeline({kind: seconds - self._waited, "waiting": self._waited})
        self.lap_start = now
        self._waited = 0.0
        return seconds

    def _extend_timeline(self, spent: dict[str, float]) -> None:
        points = self.timeline
        points.append({kind: total + spent.get(kind, 0) for kind, total in points[-1].items()})
        if len(points) > _LONGEST_TIMELINE:  # drop the point whose neighbours are closest
            times = [sum(point.values()) for point in points]
            del points[min(range(1, _LONGEST_TIMELINE), key=lambda i: times[i + 1] - times[i - 1])]

    @property
    def seconds_per_step(self) -> float:
        return self.steady.seconds / max(1, self.steady.steps)

    def summary(self, compiles: bool) -> dict[str, Any]:
        first = self.first
        steady = self.steady

        def per_second(amount: float) -> float | None:
            return amount / steady.seconds if steady.steps else None

        computed = first.computed_tokens + steady.computed_tokens
        share = (first.real_tokens + steady.real_tokens) / computed if computed else None
        compiling = max(0.0, first.seconds - first.steps * self.seconds_per_step)
        return {
            "real_tokens_per_second": per_second(steady.real_tokens),
            "examples_per_second": per_second(steady.examples),
            "real_token_share": share,
            "input_wait_share": per_second(self.waiting),
            "train_compilations": self.shapes if compiles else 0,
            "compile_seconds": compiling if compiles else 0.0,
            "seconds_to_first_step": self.seconds_to_first_step,
            "wall_seconds": process_age(),
            "peak_memory_bytes": peak_memory(),
        }
