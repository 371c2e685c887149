"""A run's speed, counted from the steps that really ran."""

from dataclasses import dataclass, field
from typing import Any

from tfbert._hardware import peak_memory, process_age


@dataclass
class Tally:
    steps: int = 0
    examples: int = 0
    real_tokens: int = 0
    computed_tokens: int = 0
    seconds: float = 0.0

    def count(self, examples: int, real_tokens: int, computed_tokens: int) -> None:
        self.steps += 1
        self.examples += examples
        self.real_tokens += real_tokens
        self.computed_tokens += computed_tokens


@dataclass
class Meter:
    """A shape's first step compiles it, so it is kept out of the rates."""

    first: Tally = field(default_factory=Tally)
    steady: Tally = field(default_factory=Tally)
    waiting: float = 0.0  # for input, within the steady steps
    seconds_to_first_step: float | None = None

    @property
    def seconds_per_step(self) -> float:
        return self.steady.seconds / max(1, self.steady.steps)

    def summary(self, compiles: bool) -> dict[str, Any]:
        first, steady = self.first, self.steady

        def per_second(amount: float) -> float | None:
            return amount / steady.seconds if steady.steps else None

        share = (first.real_tokens + steady.real_tokens) / (
            first.computed_tokens + steady.computed_tokens
        )
        compiling = max(0.0, first.seconds - first.steps * self.seconds_per_step)
        return {
            "real_tokens_per_second": per_second(steady.real_tokens),
            "examples_per_second": per_second(steady.examples),
            "real_token_share": share,
            "input_wait_share": per_second(self.waiting),
            "train_compilations": first.steps if compiles else 0,
            "compile_seconds": compiling if compiles else 0.0,
            "seconds_to_first_step": self.seconds_to_first_step,
            "wall_seconds": process_age(),
            "peak_memory_bytes": peak_memory(),
        }
