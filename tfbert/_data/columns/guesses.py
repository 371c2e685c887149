"""The one place where a guess about the data meets the data.

Whatever guesses the columns, or what the labels mean, offers its readings here, the boldest first,
each with what the data says against it. None is taken over an objection.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError

Meaning = TypeVar("Meaning")


@dataclass(frozen=True)
class Guess(Generic[Meaning]):
    """One way to read the data, and what the data says against it."""

    meaning: Meaning
    words: str  # completes "it is read as ..."
    flag: str  # asks for this reading, whatever the data says
    objection: str | None = None  # completes "it is not read so, because ..."


def settle(subject: str, guesses: Iterable[Guess[Meaning]]) -> Meaning:
    """Return the first reading without an objection, and warn of a rejected one. Else refuse."""
    rejected: list[Guess[Meaning]] = []
    for guess in guesses:
        if guess.objection:
            rejected.append(guess)
            continue
        if rejected:
            warn(
                f"{subject} is read as {guess.words}, and not as {rejected[0].words}, because "
                f"{rejected[0].objection}. To read it so, set {rejected[0].flag}."
            )
        return guess.meaning
    flags = " or ".join(dict.fromkeys(guess.flag for guess in rejected))
    raise TfbertError(
        f"{subject} could be read as {rejected[0].words}, but {rejected[0].objection}. "
        f"Say which you mean with {flags}."
    )
