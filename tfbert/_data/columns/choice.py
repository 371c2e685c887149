"""Which columns hold the text and the labels. Where that is not clear, the user is asked."""

import re
import shlex
from collections.abc import Iterator
from itertools import permutations

from tfbert._base.errors import TfbertError, listing
from tfbert._data.columns.guesses import Guess, settle
from tfbert._data.columns.profiles import Profile, candidates, profile
from tfbert._data.columns.token_ids import holds_ids
from tfbert._data.readers.header import (
    LABEL_NAME,
    LIKELY_LABEL_NAME,
    NUMBER,
    TEXT_NAME,
    TOKEN_IDS_NAME,
)
from tfbert._data.readers.table import Table

_MOST_HALF_PAIRS = 0.05  # of the rows
_COPIED_ROWS = 0.8
_COPIED_WORDS = 0.9


class NoLabel(TfbertError):
    """The table has nothing that could be a label."""


def text_columns(table: Table, given: tuple[str, ...], labels: tuple[str, ...] = ()) -> list[int]:
    if given:
        return [table.require(name, "--text") for name in given]
    if len(table.names) == 1:
        return [0]
    taken = [table.require(name, "--label") for name in (*labels, *table.annotations)]
    free = candidates(table, taken)
    if any(p.is_prose and not p.is_nested for p in free):
        free = [p for p in free if not p.is_nested]
    named = [p for p in free if TEXT_NAME.fullmatch(_own_name(p)) and not p.is_list]
    prose = [p for p in free if p.is_prose and not p.is_named_as_label]
    is_pair = len(named) == 2 and _are_twins(*named)  # though one of them holds single words
    found = [p for p in named if p.is_prose or is_pair] or named or prose
    if len(found) == 1:
        guesses = _unless_mostly_empty(table, "--text", found, prose, "the texts in")
        return settle(table.source, guesses)
    if len(found) == 2 and (named or _are_twins(*found)):
        return settle(table.source, _pair_guesses(table, *found))
    ids = [i for i, name in enumerate(table.names) if TOKEN_IDS_NAME.fullmatch(name.casefold())]
    if not found and len(ids) == 1:
        return ids
    raise TfbertError(
        f"cannot tell which column of {table.source} holds the text. Set --text to one of "
        f"{listing(table.name_of(p.index) for p in found or free) or listing(table.names)}, "
        "or to two for a pair."
    )


def positions_hold_text(table: Table, names: tuple[str, ...]) -> bool:
    """Whether those of another file's text columns that are numbers fit this table too."""
    for name in filter(str.isdecimal, names):
        column = profile(table, table.require(name, "--text"))
        if column.holds_dates:
            return False
        if column.is_prose or column.is_list or holds_ids(table, column.index):
            continue
        rivals = [p for p in candidates(table, []) if table.name_of(p.index) not in names]
        rivals = [rival for rival in rivals if rival.is_prose]
        is_label = column.could_be_label or set(column.cells) <= set(table.reading.model_labels)
        if column.is_bookkeeping or column.share(NUMBER) > 0.9 or (rivals and is_label):
            return False
        if rivals:
            objection = f"{table.name_of(rivals[0].index)} has the sentences"
            options = (column, rivals[0])
            guesses = [_guess(table, "--text", [p], "the texts in", objection) for p in options]
            settle(table.source, guesses)
    return True


def label_columns(table: Table, given: tuple[str, ...], texts: list[int]) -> list[int]:
    if given:
        found = [table.require(name, "--label") for name in given]
        if len({*found, *texts}) < len(found) + len(set(texts)):
            raise TfbertError("--text and --label name one column twice. Give each its own.")
        return found
    free = candidates(table, texts)
    if any(p.could_be_label and not (p.is_nested or p.is_prose) for p in free):
        free = [p for p in free if not p.is_nested]
    possible = [p for p in free if p.could_be_label and not p.is_prose]
    flags = [p for p in free if p.is_flag]
    several = flags if len(flags) > 1 and all(p.is_flag for p in possible) else []
    for choice in (
        [profile(table, table.require(name, "--label")) for name in table.annotations],
        [p for p in free if LABEL_NAME.fullmatch(p.name)],
        several,
        [p for p in free if LIKELY_LABEL_NAME.fullmatch(p.name)],
        possible,
        free,
    ):
        if len(choice) == 1 or (choice and choice is several):
            return settle(table.source, _label_guesses(table, choice, free))
        if choice:
            names = listing(table.name_of(p.index) for p in choice)
            raise TfbertError(
                f"{table.source} has several columns that could be the label: {names}. "
                "Choose with --label."
            )
    if len(table.names) == 1:
        fix = 'Set --delimiter if it was misread, or --delimiter " " if labels are the first words.'
    else:
        fix = f"Set --label to one of {listing(table.names)}, or --delimiter if it was misread."
    raise NoLabel(
        f"{table.source} (read as {table.how}) has no label column beside its text. {fix}"
    )


def _guess(
    table: Table, flag: str, columns: list[Profile], words: str, objection: str | None = None
) -> Guess[list[int]]:
    names = [table.name_of(column.index) for column in columns]
    indices = [column.index for column in columns]
    return Guess(indices, f"{words} {listing(names)}", shlex.join([flag, *names]), objection)


def _label_guesses(
    table: Table, chosen: list[Profile], free: list[Profile]
) -> Iterator[Guess[list[int]]]:
    emptiest = min(chosen, key=lambda column: column.filled)
    if len(chosen) > 1 and emptiest.filled < 0.5 and len(set(emptiest.cells)) == 1:
        name = table.name_of(emptiest.index)
        objection = f"{name} is mostly empty, and such rows are skipped. If empty means no, write 0"
        yield _guess(table, "--label", chosen, "the labels in", objection)
        return
    # In a list, or in an annotation, an empty cell has a meaning.
    is_plain = len(chosen) == 1 and not (emptiest.is_list or table.annotations)
    rivals = [p for p in free if is_plain and p.is_named_as_label and p.could_be_label]
    yield from _unless_mostly_empty(table, "--label", chosen, rivals, "the labels in")


def _unless_mostly_empty(
    table: Table, flag: str, chosen: list[Profile], rivals: list[Profile], words: str
) -> Iterator[Guess[list[int]]]:
    """A column has its name for it, and a rival has the rows. Only the user can weigh those."""
    fuller = [rival for rival in rivals if rival.filled > 2 * chosen[0].filled]
    if not fuller:
        yield _guess(table, flag, chosen, words)
        return
    rival = table.name_of(fuller[0].index)
    objection = f"{1 - chosen[0].filled:.0%} of its cells are empty, and {rival} has far more"
    yield _guess(table, flag, chosen, words, objection)
    yield _guess(table, flag, fuller[:1], words, objection)


def _pair_guesses(table: Table, first: Profile, second: Profile) -> Iterator[Guess[list[int]]]:
    """A pair, or else the one of its columns that has all that the other has."""
    if _are_twins(first, second):
        pair = sorted((first, second), key=lambda column: column.name)
    else:
        pair = sorted((first, second), key=lambda column: column.name == "hypothesis")
    objection = None if _are_named_as_pair(first, second) else _against_pair(table, *pair)
    yield _guess(table, "--text", pair, "pairs of", objection)
    for column, other in permutations(_longer_first(first, second)):
        loses_rows = _lacking_share(table, column, other) > _MOST_HALF_PAIRS
        yield _guess(
            table, "--text", [column], "single texts in", objection if loses_rows else None
        )


def _are_named_as_pair(first: Profile, second: Profile) -> bool:
    """Names such as `sentence1` and `sentence2` leave nothing to guess."""
    if first.name.isdecimal():
        return False
    is_numbered = re.sub(r"\d", "", first.name) == re.sub(r"\d", "", second.name)
    is_named = any(p.name.endswith(("hypothesis", "pair")) for p in (first, second))
    return is_numbered or is_named or _are_twins(first, second)


def _against_pair(table: Table, first: Profile, second: Profile) -> str | None:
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
    """The share of the rows in which `column` is empty and `other` is not."""
    rows = _texts(table, column, other)
    return len([own for own, beside in rows if beside and not own]) / max(1, len(rows))


def _texts(table: Table, first: Profile, second: Profile) -> list[tuple[str, str]]:
    rows = zip(table.sample(first.index, 500), table.sample(second.index, 500), strict=False)
    return [(str(a or "").strip()[:5000], str(b or "").strip()[:5000]) for a, b in rows]


def _is_copy(text: str, part: str) -> bool:
    """An excerpt, or the same words after cleaning."""
    if part.casefold() in text.casefold():
        return True
    known = set(re.findall(r"\w+", text.casefold()))
    words = re.findall(r"\w+", part.casefold())
    return len([word for word in words if word in known]) > _COPIED_WORDS * len(words)


def _own_name(column: Profile) -> str:
    return column.name.rpartition(".")[2] if column.is_nested else column.name


def _are_twins(first: Profile, second: Profile) -> bool:
    """Names that differ only in their last character, as `s1` and `s2` or `0` and `1` do."""
    return first.name[:-1] == second.name[:-1]
