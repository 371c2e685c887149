"""A run's speed, counted from the steps that really ran."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from tfbert._base.hardware import peak_memory, process_age

_KINDS = ("starting", "compiling", "waiting", "computing", "scoring", "saving")
_MOST_MARKS = 600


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


class Timeline:
    """Marks, each with the seconds spent so far on each kind of work. It goes on over a resume."""

    def __init__(self) -> None:
        self.marks = [dict.fromkeys(_KINDS, 0.0)]

    def restore(self, marks: list[dict[str, float]]) -> None:
        self.marks = marks

    def add(self, **seconds: float) -> None:
        self.marks.append({k: total + seconds.get(k, 0) for k, total in self.marks[-1].items()})
        if len(self.marks) > _MOST_MARKS:  # join the two shortest neighbours
            times = [sum(mark.values()) for mark in self.marks]
            del self.marks[min(range(1, _MOST_MARKS), key=lambda i: times[i + 1] - times[i - 1])]


@dataclass
class Meter:
    """A shape's first step compiles it, so it is kept out of the rates."""

    first: Tally = field(default_factory=Tally)
    steady: Tally = field(default_factory=Tally)
    timeline: Timeline = field(default_factory=Timeline)
    shapes: int = 0
    waiting: float = 0.0  # for input, within the steady steps
    seconds_to_first_step: float | None = None
    _clock: float = field(default_factory=perf_counter)
    _waited: float = 0.0  # in this lap

    def began(self, seconds_ago: float) -> None:
        self._clock = perf_counter() - seconds_ago

    def wait(self, seconds: float) -> None:
        self.waiting += seconds
        self._waited += seconds

    def lap(self, kind: str) -> float:
        """Put the time since the last lap down to `kind`, and return it."""
        now = perf_counter()
        seconds = now - self._clock
        self.timeline.add(**{kind: seconds - self._waited}, waiting=self._waited)
        self._clock = now
        self._waited = 0.0
        return seconds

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
