"""Two contenders take turns, so that a machine whose speed drifts treats both alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tfbert._base.console import progress
from tfbert.parity._results import Race, Turn

TakeTurn = Callable[[int], Turn]  # is given the round's number


@dataclass(frozen=True)
class Pace:
    rounds: int
    seconds: float  # that one turn should take

    def steps(self, step_seconds: float, least: int = 1, most: int = 200) -> int:
        """Return how many steps fill one turn."""
        return max(least, min(most, round(self.seconds / step_seconds)))


def race(first: TakeTurn, second: TakeTurn, rounds: int, title: str, examples: int = 0) -> Race:
    """Give each side a turn in each round. The side that begins a round alternates."""
    first_turns: list[Turn] = []
    second_turns: list[Turn] = []
    with progress("Speed", rounds) as update:
        for number in range(rounds):
            update(number, f"rounds of {title}")
            if number % 2 == 0:
                first_turns.append(first(number))
                second_turns.append(second(number))
            else:
                second_turns.append(second(number))
                first_turns.append(first(number))
    first_rate = token_rate(first_turns)
    second_rate = token_rate(second_turns)
    by_round = zip(first_turns, second_turns, strict=True)
    return Race(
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
