"""How well one dialect fits a whole file."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from tfbert._data.readers import grid, limits
from tfbert._data.readers.dialect import Blank, Dialect, Inconsistent, Loose
from tfbert._data.readers.grid import GridRow, Top
from tfbert._data.readers.header import TEXT_NAME
from tfbert._data.readers.ragged import RowRepairer, is_prose
from tfbert._data.readers.table import Reading

# The ways in which a row can be irregular.
LOOSE = "loose"  # its quotes do not pair up
SHORT = "short"  # it has too few fields
JOINED = "joined"  # it has too many, which are joined into its text
EXTRA = "extra"  # it has too many, and the last ones are dropped
UNUSABLE = "unusable"  # it cannot be given the right width
_LEAST_EXTRA = 3  # fewer overlong rows are more likely a stray tab than further fields
_USUAL = 0.8
_MOST_UNUSABLE = 0.05
_LINES_KEPT = 5


@dataclass
class Fit:
    """A dialect, the table that it makes of a file, and the rows that do not fit that table."""

    dialect: Dialect
    width: int
    top: Top
    sample: list[list[str]]  # the first rows below the top
    repairer: RowRepairer
    reading: Reading
    drops_extra_fields: bool
    rows: int = 0
    empty_rows: int = 0
    spans_lines: bool = False
    irregular: Counter[str] = field(default_factory=Counter)  # rows, by kind
    irregular_lines: dict[str, list[int]] = field(default_factory=dict)  # the first few of each

    def body(self) -> Iterator[GridRow]:
        """Yield the rows below the title and the header."""
        above = self.top.rows
        for line, fields in self.dialect.rows(self.width):
            if above and fields:
                above -= 1
            elif not above and (fields or self.keeps_empty(fields)):
                yield line, fields

    def keeps_empty(self, fields: list[str]) -> bool:
        """Return whether an empty row is data. In a file of one column, it is an empty cell."""
        return self.reading.for_prediction and (self.width == 1 or type(fields) is Blank)

    def repair(self, fields: list[str]) -> list[str] | None:
        if self.reading.ragged != "mend" and not self.repairer.is_padded(fields):
            return None
        repaired = self.repairer.repair(fields)
        if repaired is None and self.drops_extra_fields:
            return self.repairer.without_extra_fields(fields)
        return repaired


def survey(dialect: Dialect, reading: Reading, most_irregular: float) -> Fit | None:
    """Read the whole file in one dialect, and return how well that fits.

    Return None if the file does not look delimited in this way, or has over `most_irregular`
    irregular rows. Raise Inconsistent if it does look so, but a line cannot be read.
    """
    # Prose holds no tabs, so fields past the last column are comments, as in the STS benchmark.
    drops_extra_fields = dialect.delimiter == "\t" and reading.layout != "plain"
    fit = _survey(dialect, reading, most_irregular, drops_extra_fields)
    if fit and 0 < fit.irregular[EXTRA] < _LEAST_EXTRA:
        return _survey(dialect, reading, most_irregular, drops_extra_fields=False)
    return fit


def _survey(
    dialect: Dialect, reading: Reading, most_irregular: float, drops_extra_fields: bool
) -> Fit | None:
    sample = _sample(dialect)
    if not sample:
        return None
    width = _width(sample, reading)
    if width == 1 and dialect.delimiter:
        return None
    limits.check_columns(dialect.file, width)
    top = grid.find_top(sample, width, reading)
    cells = [fields for _, fields in sample[top.rows :]]
    repairer = RowRepairer(cells, width, dialect.delimiter or "")
    fit = Fit(dialect, width, top, cells, repairer, reading, drops_extra_fields)
    return fit if _count_rows(fit, most_irregular) else None


def _count_rows(fit: Fit, most_irregular: float) -> bool:
    """Fill in the counts of `fit`. Stop and return False once too many rows are irregular."""
    top_rows_left = fit.top.rows
    previous_line = fit.dialect.first_line
    failure = None
    for line, fields in fit.dialect.rows(fit.width):
        if line > previous_line + 1:
            fit.spans_lines = True
        previous_line = line
        if not fields:
            if top_rows_left or not fit.keeps_empty(fields):
                fit.empty_rows += 1
            continue
        if top_rows_left:
            top_rows_left -= 1
            continue
        fit.rows += 1
        kind = _irregularity(fit, fields)
        if kind is None:
            continue
        fit.irregular[kind] += 1
        if fit.irregular[kind] <= _LINES_KEPT:
            fit.irregular_lines.setdefault(kind, []).append(line)
        # An error names the first unusable row, or else the first one of another width.
        is_first_unusable = kind == UNUSABLE and fit.irregular[kind] == 1
        if is_first_unusable or (failure is None and kind != LOOSE):
            failure = Inconsistent(line, f"has {len(fields)} fields where others have {fit.width}")
        if fit.irregular.total() > most_irregular:
            return False
    if any("\n" in cell or "\r" in cell for cell in fields):  # no line number follows the last row
        fit.spans_lines = True
    if failure and not _is_still_a_table(fit):
        raise failure
    return True


def _sample(dialect: Dialect) -> list[GridRow]:
    sample: list[GridRow] = []
    with suppress(Inconsistent):  # the full read names the line
        sample.extend(islice((row for row in dialect.rows() if row[1]), grid.SAMPLE_ROWS))
    return sample


def _width(sample: list[GridRow], reading: Reading) -> int:
    """Return the number of columns, or 1 if the rows have too little in common."""
    widths = [len(fields) for _, fields in sample]
    header = grid.sure_header(sample, reading)
    if header is None and reading.header == "yes" and widths[0] > 1:
        header = 0
    if header is not None:
        _, names = sample[header]
        width = _width_under_header(names, sample[header + 1 :])
        if width is not None:
            return width
    _, first_row = sample[0]
    first_cell = first_row[0].strip().casefold()
    if widths[0] == 1 and " " not in first_cell and TEXT_NAME.fullmatch(first_cell):
        # A lone `Reviews` heads one column, unless it is the title of a table with its own header.
        is_title = len(set(widths[1:])) == 1 and grid.find_top(sample, widths[1], reading).titles
        return widths[1] if is_title else 1
    return _usual_width(widths)


def _width_under_header(names: list[str], rows: list[GridRow]) -> int | None:
    """Return the width that a header gives its table, or None if most rows are not delimited."""
    width = len(names)
    row_widths = [len(fields) for _, fields in rows]
    if set(row_widths) == {width + 1} and grid.has_row_numbers(rows):
        is_last_filled = any(fields[-1].strip() for _, fields in rows)
        return width + 1 if is_last_filled else width
    while not names[width - 1].strip() and width > max(row_widths, default=width):
        width -= 1  # only the header ends in a delimiter
    delimited_rows = sum(row_width > 1 for row_width in row_widths)
    return width if delimited_rows >= len(rows) / 2 else None


def _usual_width(widths: list[int]) -> int:
    titles = next((index for index, width in enumerate(widths) if width > 1), len(widths))
    below = widths[titles:]
    if titles > grid.MOST_TITLE_ROWS or len(below) <= titles:
        return 1
    width, count = Counter(below).most_common(1)[0]
    if count >= _USUAL * len(below):
        return width
    # Unquoted commas make a table ragged, yet leave a delimiter on every line, as prose does not.
    return min(below)


def _irregularity(fit: Fit, fields: list[str]) -> str | None:
    if len(fields) == fit.width or fit.repairer.is_padded(fields):
        return LOOSE if type(fields) is Loose else None
    if fit.repair(fields) is None:
        return UNUSABLE
    if len(fields) < fit.width:
        return SHORT
    return JOINED if fit.repairer.repair(fields) else EXTRA


def _is_still_a_table(fit: Fit) -> bool:
    """Tell a table with ragged rows from prose that was cut at its commas, which is ragged too."""
    if fit.reading.ragged != "mend":
        return fit.reading.ragged == "skip"
    unusable = fit.irregular[UNUSABLE]
    if unusable > max(1, _MOST_UNUSABLE * fit.rows) or unusable == fit.rows:
        return False
    long_widths = {len(fields) for fields in fit.sample if len(fields) > fit.width}
    if len(long_widths) == 1 and fit.irregular[JOINED] > max(3, _USUAL * fit.rows):
        return False  # the surplus is a column without a name
    if fit.top.names:
        return True
    rows = filter(None, map(fit.repair, fit.sample))
    columns = [list(cells) for cells in zip(*rows, strict=True)]
    has_few_short_rows = fit.irregular[SHORT] <= (1 - _USUAL) * fit.rows
    return has_few_short_rows and not all(map(is_prose, columns))
