"""Two sides take turns, so that a machine whose speed drifts treats both alike."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from tfbert._base.console import progress
from tfbert.parity._baselines import BENCHMARK_SECONDS
from tfbert.parity._results import BenchmarkResult, Turn
from tfbert.parity._verdict import half_width

TakeTurn = Callable[[int], Turn]  # is given the round's number within its series

WANTED_MARGIN = 0.05  # of a ratio's interval, on either side


def _is_default(race_seconds: float) -> bool:
    return race_seconds == BENCHMARK_SECONDS


@dataclass(frozen=True)
class Pace:
    rounds: int  # in a series, which covers the sample of batches once
    seconds: float  # that one turn should take
    # No series begins after this time. It is stored only if set, since older results lack it.
    # Its name is that of its flag, and a key in the stored options.
    race_seconds: Annotated[float, Field(exclude_if=_is_default)] = BENCHMARK_SECONDS

    def steps(self, step_seconds: float, least: int = 1, most: int = 200) -> int:
        """Return how many steps fill one turn."""
        return max(least, min(most, round(self.seconds / step_seconds)))


def benchmark(
    first: TakeTurn, second: TakeTurn, pace: Pace, title: str, examples: int = 0
) -> BenchmarkResult:
    """Run series of rounds until the ratio is known well enough, or the time is up.

    The side that begins a round alternates. `examples` are those of one series.
    """
    first_turns: list[Turn] = []
    second_turns: list[Turn] = []
    series = 0
    while True:
        series += 1
        with progress("Speed", pace.rounds) as update:
            for number in range(pace.rounds):
                update(number, f"rounds of {title}, series {series}")
                if len(first_turns) % 2 == 0:
                    first_turns.append(first(number))
                    second_turns.append(second(number))
                else:
                    second_turns.append(second(number))
                    first_turns.append(first(number))
        result = _result(first_turns, second_turns, series * examples)
        _, high = interval(result.ratio, result.round_ratios)
        is_settled = high <= result.ratio * (1 + WANTED_MARGIN)
        if is_settled or total_seconds(first_turns + second_turns) >= pace.race_seconds:
            return result


def interval(ratio: float, round_ratios: Sequence[float]) -> tuple[float, float]:
    """Return Student's interval around a ratio, from the logarithms of its rounds'."""
    deviation = float(np.std(np.log(round_ratios), ddof=1))
    factor = math.exp(half_width(deviation, len(round_ratios)))
    return ratio / factor, ratio * factor


def _result(first_turns: list[Turn], second_turns: list[Turn], examples: int) -> BenchmarkResult:
    first_rate = token_rate(first_turns)
    second_rate = token_rate(second_turns)
    by_round = zip(first_turns, second_turns, strict=True)
    return BenchmarkResult(
        ratio=first_rate / second_rate,
        round_ratios=[token_rate([one]) / token_rate([other]) for one, other in by_round],
        rates=(first_rate, second_rate),
        turns=(first_turns, second_turns),
        examples=examples,
    )


def token_rate(turns: Sequence[Turn]) -> float:
    """Return the real tokens per second."""
    return sum(turn.tokens for turn in turns) / total_seconds(turns)


def total_seconds(turns: Sequence[Turn]) -> float:
    return sum(turn.seconds for turn in turns)


def computed_tokens(turns: Sequence[Turn]) -> int:
    """Return the tokens of some training turns, padding included."""
    return sum(turn.computed_tokens or 0 for turn in turns)
