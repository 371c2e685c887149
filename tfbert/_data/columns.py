"""Which columns hold the text and the labels. Where that is not clear, the user is asked."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tfbert._data.header import (
    ID_NAME,
    LABEL_NAME,
    LIKELY_LABEL_NAME,
    MASK_NAME,
    NUMBER,
    TEXT_NAME,
    TOKEN_IDS_NAME,
)
from tfbert._data.table import Table, is_list
from tfbert._errors import TfbertError, listing

_SAMPLE_ROWS, _SAMPLE_CELLS = 2000, 200_000
_KEY = re.compile(r"\d{6,}|[0-9a-f]{12,}|[0-9a-f]{8}(-[0-9a-f]{4,12}){4}", re.IGNORECASE)
_DATE = re.compile(
    r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.{0,16})?|\d\d?[./]\d\d?[./]\d{4}( \d\d?:\d\d.{0,8})?"
    r"|\w{3},? .{6,12} \d\d:\d\d:\d\d .{3,12}"
)
_FLAGS = {"true", "false", "yes", "no"}


class NoLabel(TfbertError):
    """The table has nothing that could be a label."""


@dataclass(frozen=True)
class _Profile:
    """A column as a sample of its cells shows it."""

    index: int
    name: str
    cells: list[str]  # those that are not blank
    is_list: bool
    is_nested: bool  # a field of another column, which counts only if no column will do

    def share(self, pattern: str | re.Pattern[str]) -> float:
        return sum(re.fullmatch(pattern, cell) is not None for cell in self.cells) / len(self.cells)

    @property
    def variety(self) -> float:
        return len(set(self.cells)) / len(self.cells)

    @property
    def is_bookkeeping(self) -> bool:
        if any(kind.fullmatch(self.name) for kind in (ID_NAME, MASK_NAME, TOKEN_IDS_NAME)):
            return True
        if self.share(_DATE) > 0.9:
            return True
        if self.variety < 1 or len(self.cells) < 8 or _is_named_as_label(self):
            return False
        counts = all(map(str.isdecimal, self.cells)) and self.cells == sorted(self.cells, key=int)
        return counts or self.share(_KEY) == 1

    @property
    def is_prose(self) -> bool:
        # Scripts written without spaces count too.
        wordy = r"(?s)(?=.*[^\W\d]).*(\S\s+\S|[\u0e00-\u0eff\u3040-\u9fff]{3}).*"
        long = sum(map(len, self.cells)) / len(self.cells) > 30
        return not self.is_list and self.share(wordy) > 0.5 and (long or self.variety > 0.3)

    @property
    def could_be_label(self) -> bool:
        if self.is_list:
            return True
        measured = self.share(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?") > 0.5
        repeats = self.variety <= 0.5 or (len(self.cells) < 20 and self.variety < 1)
        return len(set(self.cells)) > 1 and (measured or repeats)

    @property
    def is_flag(self) -> bool:
        """A few stray words do not hide it: they are named later, with their lines."""
        cells = [unicodedata.normalize("NFKC", cell).lower() for cell in self.cells]
        numbers = {cell for cell in cells if NUMBER.fullmatch(cell)}
        if self.is_list or any("," in n or float(n) not in (-1, 0, 1) for n in numbers):
            return False
        return sum(cell in numbers or cell in _FLAGS for cell in cells) > 0.9 * len(cells)


def text_columns(table: Table, given: tuple[str, ...], labels: tuple[str, ...] = ()) -> list[int]:
    if given:
        return [table.require(name, "--text") for name in given]
    if len(table.names) == 1:
        return [0]
    free = _profiles(table, [table.require(name, "--label") for name in labels])
    free = (
        [p for p in free if not p.is_nested]
        if any(p.is_prose and not p.is_nested for p in free)
        else free
    )
    named = [p for p in free if TEXT_NAME.fullmatch(p.name) and not p.is_list]
    prose = [p for p in free if p.is_prose and not _is_named_as_label(p)]
    is_pair = len(named) == 2 and _are_twins(*named)  # though one of them holds single words
    found = [p for p in named if p.is_prose or is_pair] or named or prose
    # A column called `title` beside `text` may or may not be meant as half of a pair.
    if len(found) == 1 or (len(found) == 2 and (named or _are_twins(*found))):
        # A pair's order comes from its names, where they give one.
        is_numbered = len(found) == 2 and _are_twins(*found)
        found.sort(key=lambda p: p.name if is_numbered else p.name == "hypothesis")
        return [p.index for p in found]
    ids = [i for i, name in enumerate(table.names) if TOKEN_IDS_NAME.fullmatch(name.casefold())]
    if not found and len(ids) == 1:
        return ids
    raise TfbertError(
        f"cannot tell which column of {table.source} holds the text. Set --text to one of "
        f"{listing(table.name_of(p.index) for p in found or free) or listing(table.names)}, "
        "or to two for a pair."
    )


def label_columns(table: Table, given: tuple[str, ...], texts: list[int]) -> list[int]:
    if given:
        found = [table.require(name, "--label") for name in given]
        if len({*found, *texts}) < len(found) + len(set(texts)):
            raise TfbertError("--text and --label name one column twice. Give each its own.")
        return found
    free = _profiles(table, texts)
    if any(p.could_be_label and not (p.is_nested or p.is_prose) for p in free):
        free = [p for p in free if not p.is_nested]
    possible = [p for p in free if p.could_be_label and not p.is_prose]
    flags = [p for p in free if p.is_flag]
    several = flags if len(flags) > 1 and all(p.is_flag for p in possible) else []
    for choice in (
        [p for p in free if LABEL_NAME.fullmatch(p.name)],
        several,
        [p for p in free if LIKELY_LABEL_NAME.fullmatch(p.name)],
        possible,
        free,
    ):
        if len(choice) == 1 or (choice and choice is several):
            return [p.index for p in choice]
        if choice:
            names = listing(table.name_of(p.index) for p in choice)
            raise TfbertError(
                f"{table.source} has several columns that could be the label: {names}. "
                "Choose with --label."
            )
    raise NoLabel(
        f"{table.source} (read as {table.how}) has no label column beside its text. "
        f"Set --label to one of {listing(table.names)}, or --delimiter if it was misread."
    )


def _is_named_as_label(profile: _Profile) -> bool:
    return bool(LABEL_NAME.fullmatch(profile.name) or LIKELY_LABEL_NAME.fullmatch(profile.name))


def _are_twins(first: _Profile, second: _Profile) -> bool:
    """Names that differ only in their last character, as `s1` and `s2` or `0` and `1` do."""
    return first.name[:-1] == second.name[:-1]


def _profiles(table: Table, taken: list[int]) -> list[_Profile]:
    """The columns that could be text or label: not taken, not empty, no ids and no dates."""
    # Spread over the file, which may be sorted by label.
    count = min(len(table), _SAMPLE_ROWS, max(100, _SAMPLE_CELLS // max(1, len(table.names))))
    rows = np.linspace(0, len(table) - 1, count).astype(int)
    for faulty in table.faults.values():
        rows = np.setdiff1d(rows, faulty)
    profiles, names = [], set(table.names)
    for index, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
        if index in taken or pa.types.is_struct(column.type):
            continue
        cells = (str(cell).strip()[:200] for cell in _sample(column, rows) if cell is not None)
        is_nested = "." in name and name.rpartition(".")[0] in names
        profile = _Profile(
            index, _words(name), list(filter(None, cells)), is_list(column), is_nested
        )
        if profile.cells and not profile.is_bookkeeping:
            profiles.append(profile)
    return profiles


def _words(name: str) -> str:
    """`PhraseId` is an id, but `classId` may be the label."""
    stem = name[:200][:-2].casefold()
    is_id = re.search(r"[a-z]I[dD]$", name) and not (
        LABEL_NAME.fullmatch(stem) or LIKELY_LABEL_NAME.fullmatch(stem)
    )
    return f"{stem}_id" if is_id else name[:200].casefold()


def _sample(column: pa.ChunkedArray, rows: np.ndarray) -> Iterator[Any]:
    """`take` on the whole column would first copy it into one piece."""
    start = 0
    for chunk in column.chunks:
        own = rows[(rows >= start) & (rows < start + len(chunk))] - start
        start += len(chunk)
        with suppress(ValueError, OverflowError):  # a date that Python cannot hold, say
            yield from chunk.take(own).to_pylist()
