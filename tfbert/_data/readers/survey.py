"""How well one dialect fits a whole file."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from tfbert._data.readers import grid, limits
from tfbert._data.readers.dialect import Blank, Dialect, Inconsistent, Loose
from tfbert._data.readers.grid import Row, Top
from tfbert._data.readers.header import TEXT_NAME
from tfbert._data.readers.ragged import Mender, is_prose
from tfbert._data.readers.table import Reading

LOOSE, SHORT, JOINED, EXTRA, UNUSABLE = "loose", "short", "joined", "extra", "unusable"
_LEAST_EXTRA = 3  # fewer overlong rows are more likely a stray tab than further fields
_USUAL = 0.8
_MOST_UNUSABLE = 0.05
_LINES_KEPT = 5


@dataclass
class Fit:
    dialect: Dialect
    width: int
    top: Top
    sample: list[list[str]]  # the first rows below the top
    mender: Mender
    reading: Reading
    drops_extra_fields: bool
    rows: int = 0
    empty_rows: int = 0
    spans_lines: bool = False
    odd: Counter[str] = field(default_factory=Counter)  # rows, by what is odd about them
    lines: dict[str, list[int]] = field(default_factory=dict)  # the first few of those

    def body(self) -> Iterator[Row]:
        """The rows below the title and the header."""
        above = self.top.rows
        for line, fields in self.dialect.rows(self.width):
            if above and fields:
                above -= 1
            elif not above and (fields or self.keeps_empty(fields)):
                yield line, fields

    def keeps_empty(self, fields: list[str]) -> bool:
        """In a file of one column, an empty line is an empty cell."""
        return self.reading.for_prediction and (self.width == 1 or type(fields) is Blank)

    def mend(self, fields: list[str]) -> list[str] | None:
        if self.reading.ragged != "mend" and not self.mender.is_padded(fields):
            return None
        mended = self.mender.mend(fields)
        if mended is None and self.drops_extra_fields:
            return self.mender.without_extra_fields(fields)
        return mended


def survey(dialect: Dialect, reading: Reading, most_odd: float) -> Fit | None:
    """None if the file does not look delimited in this way, or has over `most_odd` odd rows."""
    # Prose holds no tabs, so fields past the last column are notes, as in the STS benchmark.
    drops_extra_fields = dialect.delimiter == "\t" and reading.layout != "plain"
    fit = _survey(dialect, reading, most_odd, drops_extra_fields)
    if fit and 0 < fit.odd[EXTRA] < _LEAST_EXTRA:
        return _survey(dialect, reading, most_odd, drops_extra_fields=False)
    return fit


def _survey(
    dialect: Dialect, reading: Reading, most_odd: float, drops_extra_fields: bool
) -> Fit | None:
    sample = _sample(dialect)
    if not sample or ((width := _width(sample, reading)) == 1 and dialect.delimiter):
        return None
    limits.check_columns(dialect.file, width)
    top = grid.find_top(sample, width, reading)
    cells = [fields for _, fields in sample[top.rows :]]
    mender = Mender(cells, width, dialect.delimiter or "")
    fit = Fit(dialect, width, top, cells, mender, reading, drops_extra_fields)
    above, previous, wrong = top.rows, dialect.first_line, None
    for line, fields in dialect.rows(width):
        fit.spans_lines |= line > previous + 1
        previous = line
        if not fields:
            if above or not fit.keeps_empty(fields):
                fit.empty_rows += 1
        elif above:
            above -= 1
        else:
            fit.rows += 1
            if (len(fields) != width or type(fields) is Loose) and (kind := _oddity(fit, fields)):
                fit.odd[kind] += 1
                if fit.odd[kind] <= _LINES_KEPT:
                    fit.lines.setdefault(kind, []).append(line)
                if kind != LOOSE and (wrong is None or (kind == UNUSABLE and fit.odd[kind] == 1)):
                    wrong = Inconsistent(
                        line, f"has {len(fields)} fields where others have {width}"
                    )
                if fit.odd.total() > most_odd:
                    return None
    fit.spans_lines |= any("\n" in cell or "\r" in cell for cell in fields)  # the last row
    if wrong and not _is_still_a_table(fit):
        raise wrong
    return fit


def _sample(dialect: Dialect) -> list[Row]:
    sample: list[Row] = []
    with suppress(Inconsistent):  # the full read names the line
        sample.extend(islice((row for row in dialect.rows() if row[1]), grid.SAMPLE_ROWS))
    return sample


def _width(sample: list[Row], reading: Reading) -> int:
    """The number of columns, or 1 if the rows have too little in common."""
    widths = [len(fields) for _, fields in sample]
    header = grid.sure_header(sample, reading)
    if header is None and reading.header == "yes" and widths[0] > 1:
        header = 0
    if header is not None:
        named, below = widths[header], widths[header + 1 :]
        if set(below) == {named + 1} and grid.has_row_numbers(sample[header + 1 :]):
            return named + any(fields[-1].strip() for _, fields in sample[header + 1 :])
        while not sample[header][1][named - 1].strip() and named > max(below, default=named):
            named -= 1  # only the header ends in a delimiter
        if sum(width > 1 for width in below) >= len(below) / 2:
            return named
    first = sample[0][1][0].strip().casefold()
    if widths[0] == 1 and " " not in first and TEXT_NAME.fullmatch(first):
        is_title = len(set(widths[1:])) == 1 and grid.find_top(sample, widths[1], reading).titles
        return widths[1] if is_title else 1
    titles = next((i for i, width in enumerate(widths) if width > 1), len(widths))
    if titles > grid.MOST_TITLE_ROWS or len(widths) - titles <= titles:
        return 1
    below = widths[titles:]
    width, count = Counter(below).most_common(1)[0]
    if count >= _USUAL * len(below):
        return width
    # Unquoted commas make a table ragged, yet leave a delimiter on every line, as prose does not.
    return min(below)


def _oddity(fit: Fit, fields: list[str]) -> str | None:
    if len(fields) == fit.width or fit.mender.is_padded(fields):
        return LOOSE if type(fields) is Loose else None
    if fit.mend(fields) is None:
        return UNUSABLE
    if len(fields) < fit.width:
        return SHORT
    return JOINED if fit.mender.mend(fields) else EXTRA


def _is_still_a_table(fit: Fit) -> bool:
    """Prose that is cut at its commas is ragged too."""
    if fit.reading.ragged != "mend":
        return fit.reading.ragged == "skip"
    if fit.odd[UNUSABLE] > max(1, _MOST_UNUSABLE * fit.rows) or fit.odd[UNUSABLE] == fit.rows:
        return False
    is_even = len({len(fields) for fields in fit.sample if len(fields) > fit.width}) == 1
    if is_even and fit.odd[JOINED] > max(3, _USUAL * fit.rows):  # a column without a name
        return False
    if fit.top.names:
        return True
    rows = filter(None, map(fit.mend, fit.sample))
    columns = [list(cells) for cells in zip(*rows, strict=True)]
    return fit.odd[SHORT] <= (1 - _USUAL) * fit.rows and not all(map(is_prose, columns))
