"""When two spellings are one label, and which output of a head a label means."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from tfbert._base.console import caveat, warn
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._data.readers import limits

_NUMBER = re.compile(r"[+-]?([0-9]++\.?[0-9]*+|\.[0-9]++)([eE][+-]?[0-9]{1,3})?")
_UNNAMED = re.compile(r"LABEL_([0-9]+)")
_STRAY = ".,;:\"'"

Key = str | Decimal


def key(label: str) -> Key:
    """`1` and `1.0` are one label, and so are `Spam` and `spam`."""
    label = unicodedata.normalize("NFKC", label).strip()
    return Decimal(label) if _NUMBER.fullmatch(label) else label.casefold()


def number(text: str) -> float | None:
    text = unicodedata.normalize("NFKC", text).replace(",", ".", 1)
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def distinct(spellings: Iterable[str]) -> tuple[str, ...]:
    """The labels in order, numbers first, each in its first spelling."""
    groups: dict[Key, list[str]] = {}
    for spelling in dict.fromkeys(spellings):
        groups.setdefault(key(spelling), []).append(spelling)
        if len(groups) > limits.LABELS:
            raise TfbertError(
                f"the data has over {limits.LABELS:,} different labels. Check {option('label')} "
                f"and {option('task')}."
            )
    merged = [" = ".join(group) for group in groups.values() if len(group) > 1]
    if merged:
        warn(f"these spellings are taken as one label: {listing(merged)}.")
    labels = tuple(groups[k][0] for k in sorted(groups, key=lambda k: (isinstance(k, str), k)))
    _warn_of_stray_punctuation(labels)
    return labels


def _warn_of_stray_punctuation(labels: tuple[str, ...]) -> None:
    """`good.` beside `good` is likelier a slip than a class. `A+` and `C#` are not like that."""
    by_key = {key(label): label for label in labels}
    alike = []
    for label in labels:
        bare = key(label.strip(_STRAY))
        if bare != key(label) and bare in by_key:
            alike.append(f"{by_key[bare]!r} and {label!r}")
    if alike:
        warn(f"these are taken as different labels, so check their spelling: {listing(alike)}.")


def by_name(head: tuple[str, ...], labels: Iterable[str]) -> list[int | None]:
    """Each label's output in `head`. transformers' placeholder `LABEL_3` stands for 3."""
    exact = {name: i for i, name in enumerate(head)}
    placeholders = [_UNNAMED.fullmatch(name) for name in head]
    loose = {key(found[1]): i for i, found in enumerate(placeholders) if found}
    loose |= {key(name): i for i, name in enumerate(head)}
    return [exact.get(label, loose.get(key(label))) for label in labels]


def locate(head: tuple[str, ...], numbered: bool, labels: list[str]) -> list[int | None]:
    """As `by_name`, but where the data has numbers and the head has names, by position."""
    named = by_name(head, labels)
    positions: dict[Key, int] = {Decimal(i): i for i in range(len(head))}
    counted = [positions.get(key(label)) for label in labels]
    if numbered:
        return [name if at is None else at for at, name in zip(counted, named, strict=True)]
    has_words = all(isinstance(key(name), str) for name in head)
    if labels and has_words and set(named) == {None} and None not in counted:
        pairs = (f"{i} as {name}" for i, name in enumerate(head))
        caveat(f"the data numbers its labels and the model names them; reading {listing(pairs)}.")
        return counted
    return named


def unknown(label: str, head: tuple[str, ...]) -> str:
    return (
        f"the label {listing([label])!r} is not one of the model's: {listing(head)}. Correct it, "
        f"choose another column with {option('label')}, or train on rows that have it."
    )
