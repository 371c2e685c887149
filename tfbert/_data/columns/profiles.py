"""What a sample of its cells shows about each column of a table."""

import re
import unicodedata
from dataclasses import dataclass

import pyarrow as pa

from tfbert._data.columns.layouts.cells import holds_records
from tfbert._data.columns.layouts.spans import holds_spans
from tfbert._data.readers.header import (
    ID_NAME,
    LABEL_NAME,
    LIKELY_LABEL_NAME,
    MASK_NAME,
    NUMBER,
    TOKEN_IDS_NAME,
)
from tfbert._data.readers.table import Table, is_list

_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 200_000
_KEY = re.compile(r"\d{6,}|[0-9a-f]{12,}|[0-9a-f]{8}(-[0-9a-f]{4,12}){4}", re.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = (
    r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[./-]\d\d?[./-]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|(?:[a-z]{{3,9}},? )?(?:{_MONTH} \d\d?,?|\d\d?[ -]{_MONTH},?)[ -]\d\d(?:\d\d)?"
)
_DATE = re.compile(
    rf"(?:{_DAY})(?:,?[ T]\d\d?:\d\d.{{0,16}})?|\w{{3}},? .{{6,12}} \d\d:\d\d:\d\d .{{3,12}}",
    re.IGNORECASE,
)
# A letter, and two words or three characters of a script that is written without spaces.
_WORDS = re.compile(r"(?s)(?=.*[^\W\d]).*(\S\s+\S|[\u0e00-\u0eff\u3040-\u9fff]{3}).*")
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")
_FLAGS = {"true", "false", "yes", "no"}


@dataclass(frozen=True)
class Profile:
    """A sample of one column's cells."""

    index: int
    name: str  # in lower case
    cells: list[str]  # those that are not blank
    filled: float  # their share of the sampled rows
    is_list: bool
    is_nested: bool  # a field of another column, which counts only if no column will do

    def share(self, pattern: str | re.Pattern[str]) -> float:
        """Return the share of the cells that match `pattern` in full."""
        matching = [cell for cell in self.cells if re.fullmatch(pattern, cell)]
        return len(matching) / max(1, len(self.cells))

    @property
    def variety(self) -> float:
        """The number of distinct cells, as a share of all."""
        return len(set(self.cells)) / max(1, len(self.cells))

    @property
    def is_named_as_label(self) -> bool:
        return bool(LABEL_NAME.fullmatch(self.name) or LIKELY_LABEL_NAME.fullmatch(self.name))

    @property
    def holds_dates(self) -> bool:
        return self.share(_DATE) > 0.9

    @property
    def is_bookkeeping(self) -> bool:
        """Whether the column holds ids, dates, masks or the like, and so no text or label."""
        if any(kind.fullmatch(self.name) for kind in (ID_NAME, MASK_NAME, TOKEN_IDS_NAME)):
            return True
        if self.holds_dates:
            return True
        if self.variety < 1 or len(self.cells) < 8 or self.is_named_as_label:
            return False
        counts_up = all(map(str.isdecimal, self.cells)) and self.cells == sorted(
            self.cells, key=int
        )
        return counts_up or self.share(_KEY) == 1

    @property
    def is_prose(self) -> bool:
        if self.is_list or self.share(_WORDS) <= 0.5:
            return False
        are_long = sum(map(len, self.cells)) > 30 * len(self.cells)
        return are_long or self.variety > 0.3

    @property
    def could_be_label(self) -> bool:
        if self.is_list:
            return True
        holds_scores = self.share(_FRACTION) > 0.5
        repeats = self.variety <= 0.5 or (len(self.cells) < 20 and self.variety < 1)
        return len(set(self.cells)) > 1 and (holds_scores or repeats)

    @property
    def is_flag(self) -> bool:
        """Whether the column holds 0 and 1, or yes and no. A few stray words are refused later."""
        cells = [unicodedata.normalize("NFKC", cell).lower() for cell in self.cells]
        numbers = {cell for cell in cells if NUMBER.fullmatch(cell)}
        if self.is_list or any("," in n or float(n) not in (-1, 0, 1) for n in numbers):
            return False
        flags = [cell for cell in cells if cell in numbers or cell in _FLAGS]
        return len(flags) > 0.9 * len(cells)


def profile(table: Table, index: int) -> Profile:
    count = min(_SAMPLE_ROWS, max(100, _SAMPLE_CELLS // len(table.names)))
    sample = table.sample(index, count)
    texts = (str(cell).strip()[:200] for cell in sample if cell not in (None, []))
    cells = list(filter(None, texts))
    name = table.names[index]
    return Profile(
        index=index,
        name=_lowered(name),
        cells=cells,
        filled=len(cells) / max(1, len(sample)),
        is_list=is_list(table.columns[index]),
        is_nested="." in name and name.rpartition(".")[0] in table.names,
    )


def candidates(table: Table, taken: list[int]) -> list[Profile]:
    """Return the columns that could be text or label: not taken, empty, ids, dates or records."""
    found = []
    for index, column in enumerate(table.columns):
        if index in taken or pa.types.is_struct(column.type):
            continue
        own = profile(table, index)
        is_usable = own.cells and not own.is_bookkeeping and not holds_records(table, index)
        if is_usable or holds_spans(table, index):
            found.append(own)
    return found


def _lowered(name: str) -> str:
    """Return a name in lower case. `PhraseId` becomes an id, but `classId` may be the label."""
    lowered = name[:200].casefold()
    if not re.search(r"[a-z]I[dD]$", name):
        return lowered
    stem = name[:200][:-2].casefold()
    if LABEL_NAME.fullmatch(stem) or LIKELY_LABEL_NAME.fullmatch(stem):
        return lowered
    return f"{stem}_id"
