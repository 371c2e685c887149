"""Which outputs of a checkpoint's trained head a new task keeps.

Each task has its own rules, from these parts. docs/models.md has the table of them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from tfbert._base.options import option
from tfbert._contracts.label_names import by_name, key
from tfbert._contracts.labels import Labels

# transformers' values of `problem_type`.
SINGLE_LABEL = "single_label_classification"
MULTI_LABEL = "multi_label_classification"
REGRESSION = "regression"

NO_NAME_MATCHES = "It has none of the labels."


class StoredHead(NamedTuple):
    names: tuple[str, ...]  # of its outputs
    problem_type: str | None


class KeptOutput(NamedTuple):
    """A kept output starts as the stored output `plus` less the stored output `minus`."""

    plus: int | None = None
    minus: int | None = None


ZERO = KeptOutput()


@dataclass(frozen=True)
class HeadMatch:
    outputs: tuple[KeptOutput | None, ...]  # for each of the task's labels; None starts at random
    note: str = ""  # for the user: why nothing is kept, or how, if not simply by name

    @property
    def keeps_nothing(self) -> bool:
        return not any(self.outputs)


def copied(sources: Sequence[int | None], reason_if_none: str = "") -> HeadMatch:
    """Start each label as a copy of the stored output that `sources` gives for it."""
    outputs = tuple(None if source is None else KeptOutput(source) for source in sources)
    return HeadMatch(outputs, "" if any(outputs) else reason_if_none)


def new_head(labels: Labels, reason: str) -> HeadMatch:
    return HeadMatch((None,) * len(labels), reason)


def new_head_unless_asked(labels: Labels, reason: str) -> HeadMatch:
    hint = f"To keep the outputs whose names match anyway, add {option('head', 'by_name')}."
    return new_head(labels, f"{reason} {hint}")


def match_names_alone(stored: StoredHead, labels: Labels) -> HeadMatch:
    return copied(by_name(stored.names, labels.names), NO_NAME_MATCHES)


def match_same_labels(stored: StoredHead, labels: Labels) -> HeadMatch:
    """Match words by name, and numbers only if both sides have the same numbers.

    Class 1 of two is not class 1 of three, nor of the ratings 1 to 5.
    """
    sources = by_name(stored.names, labels.names)
    is_as_long = len(stored.names) == len(labels)
    stored_numbers = [number_of(name) for name in stored.names]
    if None in stored_numbers:
        reason = NO_NAME_MATCHES
        if is_as_long and all(name.isdecimal() for name in labels.names):
            reason += f" To keep it, name your labels 0, 1 ... with {option('label_names')}."
        return copied(sources, reason)
    numbers = [number_of(name) for name in labels.names]
    if labels.numbered and None in numbers:
        numbers = [Decimal(position) for position in range(len(labels))]
    if is_as_long and set(numbers) == set(stored_numbers):
        return copied([stored_numbers.index(number) for number in numbers])
    if any(source is not None for source in sources):
        return new_head_unless_asked(labels, "Its labels are numbered differently.")
    reason = "Its labels have no names."
    if is_as_long:
        reason += f" To keep it, list yours in its order with {option('label_names')}."
    return new_head(labels, reason)


def same_words(stored: StoredHead, labels: Labels) -> list[int | None]:
    """Return each label's stored output, leaving out matches between mere numbers."""
    pairs = zip(labels.names, by_name(stored.names, labels.names), strict=True)
    return [source if number_of(name) is None else None for name, source in pairs]


def named_after_only_output(stored: StoredHead, labels: Labels) -> list[int | None]:
    """Return 0 for the label that has the name of a head's one output, and None for the rest."""
    is_named = number_of(stored.names[0]) is None
    return by_name(stored.names if is_named else (), labels.names)


def number_of(label: str) -> Decimal | None:
    """Return the number that a label is. transformers' placeholder `LABEL_3` is 3."""
    found = key(label.removeprefix("LABEL_"))
    return found if isinstance(found, Decimal) else None


class LinearHead(NamedTuple):
    kernel: np.ndarray  # [labels, width]
    bias: np.ndarray

    def with_rows(self, rows: np.ndarray, values: "LinearHead") -> "LinearHead":
        kernel, bias = self.kernel.copy(), self.bias.copy()
        kernel[rows], bias[rows] = values
        return LinearHead(kernel, bias)
