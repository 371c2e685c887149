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
    """Return the index of the text column, or two for a pair: those `given`, or else a guess."""
    if given:
        return [table.require(name, "--text") for name in given]
    if len(table.names) == 1:
        return [0]
    taken = [table.require(name, "--label") for name in (*labels, *table.annotations)]
    free = candidates(table, taken)
    if any(column.is_prose and not column.is_nested for column in free):
        free = [column for column in free if not column.is_nested]
    named = [column for column in free if _is_named_as_text(column)]
    prose = [column for column in free if column.is_prose and not column.is_named_as_label]
    if len(named) == 2 and _have_twin_names(*named):
        found = named  # a pair, even if one of them holds single words
    else:
        found = [column for column in named if column.is_prose] or named or prose
    if len(found) == 1:
        guesses = _unless_mostly_empty(table, "--text", found, prose, "the texts in")
        return settle(table.source, guesses)
    if len(found) == 2 and (named or _have_twin_names(*found)):
        return settle(table.source, _pair_guesses(table, *found))
    ids = [i for i, name in enumerate(table.names) if TOKEN_IDS_NAME.fullmatch(name.casefold())]
    if not found and len(ids) == 1:
        return ids
    if not found:
        _refuse_empty_text_column(table)
    options = _names(table, found or free) or table.names
    raise TfbertError(
        f"cannot tell which column of {table.source} holds the text. Set --text to one of "
        f"{listing(options)}, or to two for a pair."
    )


def _refuse_empty_text_column(table: Table) -> None:
    for index, name in enumerate(table.names):
        if TEXT_NAME.fullmatch(name.casefold()) and not profile(table, index).cells:
            raise TfbertError(
                f"column {name!r} of {table.source} is empty. Export the texts again, or set "
                f"--text to another of its columns: {listing(table.names)}."
            )


def positions_hold_text(table: Table, names: tuple[str, ...]) -> bool:
    """Return whether text columns that another file knew by number hold text in `table` too."""
    for name in filter(str.isdecimal, names):
        column = profile(table, table.require(name, "--text"))
        if column.holds_dates:
            return False
        if column.is_prose or column.is_list or holds_ids(table, column.index):
            continue
        if column.is_bookkeeping or column.share(NUMBER) > 0.9:
            return False
        rivals = [
            other
            for other in candidates(table, taken=[])
            if other.is_prose and table.name_of(other.index) not in names
        ]
        if not rivals:
            continue
        if column.could_be_label or set(column.cells) <= set(table.reading.model_labels):
            return False
        # Both readings get the objection, so that the user is asked.
        objection = f"{table.name_of(rivals[0].index)} has the sentences"
        guesses = [
            _guess(table, "--text", [option], "the texts in", objection)
            for option in (column, rivals[0])
        ]
        settle(table.source, guesses)
    return True


def label_columns(table: Table, given: tuple[str, ...], texts: list[int]) -> list[int]:
    """Return the indices of the label columns: those `given`, or else a guess."""
    if given:
        found = [table.require(name, "--label") for name in given]
        if len(set(found)) < len(found) or set(found).intersection(texts):
            raise TfbertError("--text and --label name one column twice. Give each its own.")
        return found
    free = candidates(table, texts)
    if any(_looks_like_label(column) and not column.is_nested for column in free):
        free = [column for column in free if not column.is_nested]
    chosen = _likeliest_labels(table, free)
    if chosen:
        return settle(table.source, _label_guesses(table, chosen, free))
    if len(table.names) == 1:
        fix = 'Set --delimiter if it was misread, or --delimiter " " if labels are the first words.'
    else:
        fix = f"Set --label to one of {listing(table.names)}, or --delimiter if it was misread."
    raise NoLabel(
        f"{table.source} (read as {table.how}) has no label column beside its text. {fix}"
    )


def _likeliest_labels(table: Table, free: list[Profile]) -> list[Profile]:
    """Return one label column, several columns of 0 and 1, or none, by the strongest sign."""
    annotated = [profile(table, table.require(name, "--label")) for name in table.annotations]
    named = [column for column in free if LABEL_NAME.fullmatch(column.name)]
    found = annotated or named
    if not found:
        possible = list(filter(_looks_like_label, free))
        flags = [column for column in free if column.is_flag]
        if len(flags) > 1 and all(column.is_flag for column in possible):
            return flags
        likely = [column for column in free if LIKELY_LABEL_NAME.fullmatch(column.name)]
        found = likely or possible or free
    if len(found) > 1:
        raise TfbertError(
            f"{table.source} has several columns that could be the label: "
            f"{listing(_names(table, found))}. Choose with --label."
        )
    return found


def _looks_like_label(column: Profile) -> bool:
    return column.could_be_label and not column.is_prose


def _names(table: Table, columns: list[Profile]) -> list[str]:
    return [table.name_of(column.index) for column in columns]


def _guess(
    table: Table, flag: str, columns: list[Profile], words: str, objection: str | None = None
) -> Guess[list[int]]:
    names = _names(table, columns)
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
    rivals = []
    if is_plain:
        rivals = [column for column in free if column.is_named_as_label and column.could_be_label]
    yield from _unless_mostly_empty(table, "--label", chosen, rivals, "the labels in")


def _unless_mostly_empty(
    table: Table, flag: str, chosen: list[Profile], rivals: list[Profile], words: str
) -> Iterator[Guess[list[int]]]:
    """Offer the chosen columns. If a rival is far fuller, object to both, so the user is asked."""
    fuller = [rival for rival in rivals if rival.filled > 2 * chosen[0].filled]
    if not fuller:
        yield _guess(table, flag, chosen, words)
        return
    rival = table.name_of(fuller[0].index)
    objection = f"{1 - chosen[0].filled:.0%} of its cells are empty, and {rival} has far more"
    yield _guess(table, flag, chosen, words, objection)
    yield _guess(table, flag, fuller[:1], words, objection)


def _pair_guesses(table: Table, first: Profile, second: Profile) -> Iterator[Guess[list[int]]]:
    """Offer two columns as a pair, then each alone, if it has the rows that the other has."""
    if _have_twin_names(first, second):
        pair = sorted((first, second), key=lambda column: column.name)
    else:
        pair = sorted((first, second), key=lambda column: column.name == "hypothesis")
    objection = None if _are_named_as_pair(first, second) else _objection_to_pair(table, *pair)
    yield _guess(table, "--text", pair, "pairs of", objection)
    for column, other in permutations(_longer_first(first, second)):
        loses_rows = _lacking_share(table, column, other) > _MOST_HALF_PAIRS
        own_objection = objection if loses_rows else None
        yield _guess(table, "--text", [column], "single texts in", own_objection)


def _are_named_as_pair(first: Profile, second: Profile) -> bool:
    """Return whether the names leave nothing to guess, as `sentence1` and `sentence2` do."""
    if first.name.isdecimal():
        return False
    is_numbered = re.sub(r"\d", "", first.name) == re.sub(r"\d", "", second.name)
    is_named = any(column.name.endswith(("hypothesis", "pair")) for column in (first, second))
    return is_numbered or is_named or _have_twin_names(first, second)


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


def _is_named_as_text(column: Profile) -> bool:
    name = column.name.rpartition(".")[2] if column.is_nested else column.name
    return bool(TEXT_NAME.fullmatch(name)) and not column.is_list


def _have_twin_names(first: Profile, second: Profile) -> bool:
    """Return whether the names differ only in their last character, as `s1` and `s2` do."""
    return first.name[:-1] == second.name[:-1]
