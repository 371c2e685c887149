"""What a sample of its cells shows about each column of a table."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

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
_AMOUNT = re.compile(r"[^\w\s]? ?[+-]?\d[\d,.' ]*(?:[eE][+-]?\d+)? ?[^\w\s]?")  # such as $1,870.09
_WHOLE_NUMBER = re.compile(r"[+-]?\d+")
_OFFSET_NAME = re.compile(
    r"(.*_)?(start|end|begin|offset)s?(_(pos|position|index|idx|char|offset)s?)?"
)
# Whole numbers that all differ are ids, unless their name says what they measure.
_AMOUNT_NAME = re.compile(
    r"(.*_)?(price|cost|amount|total|count|value|salary|age|year|length|duration|score|rating"
    r"|star|vote|like|view)s?(_.*)?"
)
_FEW = 20
_BOOLEAN_WORDS = {"true", "false", "yes", "no"}


@dataclass(frozen=True, eq=False)
class Profile:
    """A sample of one column's cells."""

    table: Table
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

    def has_name(self, pattern: str | re.Pattern[str]) -> bool:
        """Names are matched with _ between their words. A field has its own last name too."""
        names = [self.name, self.name.rpartition(".")[2]] if self.is_nested else [self.name]
        words = (re.sub(r"[ .-]+", "_", name.strip(" #")) for name in names)
        return any(re.fullmatch(pattern, each) for each in words)

    @property
    def has_values(self) -> bool:
        is_record = pa.types.is_struct(self.table.columns[self.index].type)
        return (bool(self.cells) and not is_record) or holds_spans(self.table, self.index)

    @property
    def is_annotation(self) -> bool:
        """Whether the file's format says that the column holds labels."""
        return self.table.names[self.index] in self.table.annotations

    @cached_property
    def holds_records(self) -> bool:
        return holds_records(self.table, self.index) and not holds_spans(self.table, self.index)

    @cached_property
    def is_constant(self) -> bool:
        if self.is_list or len(self.cells) < 3 or len(set(self.cells)) > 1 or self.filled < 1:
            return False
        return pc.count_distinct(self.table.columns[self.index]).as_py() == 1

    @property
    def variety(self) -> float:
        """The number of distinct cells, as a share of all."""
        return len(set(self.cells)) / max(1, len(self.cells))

    @property
    def is_named_as_label(self) -> bool:
        return bool(LABEL_NAME.fullmatch(self.name) or LIKELY_LABEL_NAME.fullmatch(self.name))

    @property
    def is_named_as_token_ids(self) -> bool:
        return bool(TOKEN_IDS_NAME.fullmatch(self.name))

    @cached_property
    def holds_numbers(self) -> bool:
        return self.share(NUMBER) > 0.9

    @cached_property
    def holds_amounts(self) -> bool:
        return self.holds_numbers or self.share(_AMOUNT) > 0.9

    @cached_property
    def holds_dates(self) -> bool:
        return self.share(_DATE) > 0.9

    @cached_property
    def is_bookkeeping(self) -> bool:
        """Whether the column holds ids, offsets, dates or masks, and so no text or label."""
        if ID_NAME.fullmatch(self.name) or MASK_NAME.fullmatch(self.name) or self.holds_dates:
            return True
        if self.has_name(_OFFSET_NAME) and self.share(r"[\[\]\d\s,.'-]+") > 0.9:
            return True
        if self.variety < 1 or len(self.cells) < 8 or self.is_named_as_label:
            return False
        if self.has_name(_AMOUNT_NAME):
            return False
        return self.share(_WHOLE_NUMBER) == 1 or self.share(_KEY) == 1

    @cached_property
    def is_prose(self) -> bool:
        if self.is_list or self.share(_WORDS) <= 0.5:
            return False
        are_long = sum(map(len, self.cells)) > 30 * len(self.cells)
        return are_long or self.variety > 0.3

    @property
    def holds_sentences(self) -> bool:
        """Whether it is prose, or short sentences that repeat, as queries do."""
        return self.is_prose or (not self.is_list and self.share(r"(?s)(\S+\s+){2}.*") > 0.5)

    @property
    def holds_words(self) -> bool:
        return not (self.is_list or self.holds_numbers or self.holds_repeated_words)

    @property
    def holds_repeated_words(self) -> bool:
        """Whether it holds a few short values, such as classes or the names of sources."""
        is_short = not (self.is_list or self.holds_sentences)
        return is_short and len(self.cells) >= 8 and self.variety <= 0.5

    @property
    def holds_labels(self) -> bool:
        if self.is_prose or self.is_named_as_token_ids:
            return False
        return self.could_be_label or self.share(_AMOUNT) > 0.9

    @property
    def holds_few_short_values(self) -> bool:
        """Whether it could be the classes of a file that is too small for them to repeat."""
        is_short = sum(map(len, self.cells)) <= 30 * len(self.cells)
        return is_short and len(set(self.cells)) <= _FEW and not self.is_named_as_token_ids

    @property
    def could_be_label(self) -> bool:
        if self.is_list:
            return True
        holds_scores = self.share(_FRACTION) > 0.5
        repeats = self.variety <= 0.5 or (len(self.cells) < 20 and self.variety < 1)
        return len(set(self.cells)) > 1 and (holds_scores or repeats)

    @property
    def is_binary(self) -> bool:
        """Whether the column holds 0 and 1, or yes and no. A few stray words are refused later."""
        cells = [unicodedata.normalize("NFKC", cell).lower() for cell in self.cells]
        numbers = {cell for cell in cells if NUMBER.fullmatch(cell)}
        if self.is_list or any("," in n or float(n) not in (-1, 0, 1) for n in numbers):
            return False
        binary = [cell for cell in cells if cell in numbers or cell in _BOOLEAN_WORDS]
        return len(binary) > 0.9 * len(cells)

    @property
    def is_all_zeros(self) -> bool:
        is_unset = self.is_constant and self.cells[0].lower() in ("0", "0.0", "false", "no")
        return is_unset and not self.is_bookkeeping


def profile(table: Table, index: int) -> Profile:
    count = min(_SAMPLE_ROWS, max(100, _SAMPLE_CELLS // len(table.names)))
    sample = table.sample(index, count)
    texts = (str(cell).strip()[:200] for cell in sample if cell not in (None, []))
    cells = list(filter(None, texts))
    name = table.names[index]
    return Profile(
        table=table,
        index=index,
        name=_lowered(name),
        cells=cells,
        filled=len(cells) / max(1, len(sample)),
        is_list=is_list(table.columns[index]),
        is_nested="." in name and name.rpartition(".")[0] in table.names,
    )


def _lowered(name: str) -> str:
    """Return a name in lower case. `PhraseId` becomes an id, but `classId` may be the label."""
    lowered = name[:200].casefold()
    if not re.search(r"[a-z]I[dD]$", name):
        return lowered
    stem = name[:200][:-2].casefold()
    if LABEL_NAME.fullmatch(stem) or LIKELY_LABEL_NAME.fullmatch(stem):
        return lowered
    return f"{stem}_id"
