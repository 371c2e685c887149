"""Two contenders take turns, so that a machine whose speed drifts treats both alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tfbert._base.console import progress

Turn = Callable[[int], dict[str, Any]]  # a round's number to its `tokens` and `seconds`


@dataclass(frozen=True)
class Pace:
    rounds: int
    seconds: float  # that one turn should take, at least

    def steps(self, step_seconds: float, least: int = 1, most: int = 200) -> int:
        return max(least, min(most, round(self.seconds / step_seconds)))


def race(first: Turn, second: Turn, rounds: int, words: str) -> dict[str, Any]:
    """Return both rates, and the first's over the second's: in all, and in each round."""
    turns: tuple[list[dict[str, Any]], ...] = ([], [])
    with progress("Speed", rounds) as update:
        for number in range(rounds):
            update(number, f"rounds of {words}")
            for side in (1, 0) if number % 2 else (0, 1):
                turns[side].append((first, second)[side](number))
    rates = [_rate(side) for side in turns]
    return {
        "ratio": rates[0] / rates[1],
        "round_ratios": [_rate([a]) / _rate([b]) for a, b in zip(*turns, strict=True)],
        "rates": rates,
        "turns": turns,
    }


def _rate(turns: list[dict[str, Any]]) -> float:
    return sum(turn["tokens"] for turn in turns) / sum(turn["seconds"] for turn in turns)
