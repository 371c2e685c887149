"""Whether two columns of texts are a pair, and in which order."""

import re
from collections.abc import Iterator
from itertools import permutations

from tfbert._base.errors import listing
from tfbert._base.options import option
from tfbert._data.columns.guesses import Guess, settle
from tfbert._data.columns.profiles import Profile
from tfbert._data.readers.table import Table

_MOST_HALF_PAIRS = 0.05  # of the rows
_COPIED_ROWS = 0.8
_COPIED_WORDS = 0.9


def as_pair_or_single(table: Table, first: Profile, second: Profile, are_named: bool) -> list[int]:
    """Return both columns as a pair, or one of them. If neither is clear, refuse with a choice."""
    return settle(table.source, _guesses(table, first, second, are_named))


def _guesses(
    table: Table, first: Profile, second: Profile, are_named: bool
) -> Iterator[Guess[list[int]]]:
    """Offer two columns as a pair, then each alone, if it has the rows that the other has."""
    if have_twin_names(first, second):
        pair = sorted((first, second), key=lambda column: column.name)
    else:
        pair = sorted((first, second), key=lambda column: column.name == "hypothesis")
    objection = None if _are_named_as_pair(first, second) else _objection_to_pair(table, *pair)
    yield _guess(table, pair, "pairs of", objection)
    for column, other in permutations(_longer_first(first, second)):
        loses_rows = _lacking_share(table, column, other) > _MOST_HALF_PAIRS
        own_objection = objection if loses_rows or not are_named else None
        yield _guess(table, [column], "single texts in", own_objection)


def _guess(
    table: Table, columns: list[Profile], words: str, objection: str | None
) -> Guess[list[int]]:
    indices = [column.index for column in columns]
    names = list(map(table.name_of, indices))
    return Guess(indices, f"{words} {listing(names)}", option("text", *names), objection)


def _are_named_as_pair(first: Profile, second: Profile) -> bool:
    """Return whether the names leave nothing to guess, as `sentence1` and `sentence2` do."""
    if first.name.isdecimal():
        return False
    is_numbered = re.sub(r"\d", "", first.name) == re.sub(r"\d", "", second.name)
    is_named = any(column.name.endswith(("hypothesis", "pair")) for column in (first, second))
    return is_numbered or is_named or have_twin_names(first, second)


def _objection_to_pair(table: Table, first: Profile, second: Profile) -> str | None:
    lost = _lacking_share(table, first, second) + _lacking_share(table, second, first)
    if lost > _MOST_HALF_PAIRS:
        return f"{lost:.0%} of the rows have only one of the two"
    longer, shorter = _longer_first(first, second)
    rows = [row for row in _texts(table, longer, shorter) if all(row)]
    copies = [row for row in rows if _is_copy(*row)]
    if len(copies) > _COPIED_ROWS * len(rows):
        return f"{table.name_of(shorter.index)} only repeats words of the other"
    return None


def _longer_first(*columns: Profile) -> list[Profile]:
    return sorted(columns, key=lambda column: -sum(map(len, column.cells)))


def _lacking_share(table: Table, column: Profile, other: Profile) -> float:
    """Return the share of the rows in which `column` is empty and `other` is not."""
    rows = _texts(table, column, other)
    return len([own for own, beside in rows if beside and not own]) / max(1, len(rows))


def _texts(table: Table, first: Profile, second: Profile) -> list[tuple[str, str]]:
    rows = zip(table.sample(first.index, 500), table.sample(second.index, 500), strict=False)
    return [(str(a or "").strip()[:5000], str(b or "").strip()[:5000]) for a, b in rows]


def _is_copy(text: str, part: str) -> bool:
    """Return whether `part` is an excerpt of `text`, or the same words after cleaning."""
    if part.casefold() in text.casefold():
        return True
    known = set(re.findall(r"\w+", text.casefold()))
    words = re.findall(r"\w+", part.casefold())
    return len([word for word in words if word in known]) > _COPIED_WORDS * len(words)


def have_twin_names(first: Profile, second: Profile) -> bool:
    """Return whether the names differ only in their last character, as `s1` and `s2` do."""
    return first.name[:-1] == second.name[:-1]
