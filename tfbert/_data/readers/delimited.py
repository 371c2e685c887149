"""Delimited text. The dialect is the reading that is most consistent over the whole file."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._data.readers.dialect import DELIMITER_NAMES, Dialect, Inconsistent
from tfbert._data.readers.file import File
from tfbert._data.readers.grid import grid_tables, is_table_header, warn_of_uncertain_header
from tfbert._data.readers.header import NUMBER, is_surely_header
from tfbert._data.readers.survey import EXTRA, JOINED, LOOSE, SHORT, Fit, survey
from tfbert._data.readers.table import Chunks, Reading, name_places

_RARE = "\x01\x1f^~¦§:#"  # these count only where every row agrees
_COMMON_IN_PROSE = ":#"  # and these only under a header
_BY_SUFFIX = {".tsv": "\t", ".tab": "\t", ".csv": ","}
_HEAD = 1 << 18
_NEARLY_ALL = 0.9
_SAMPLE_LINES = 200
_DELIMITER_WORDS = {"tab": "\t", "\\t": "\t", "none": ""}
_EXCEL_DELIMITER_HINT = re.compile(r'"?sep=([^\n"])"?[,;\t]*\n')
_WARNINGS = {
    LOOSE: ("a stray quote, which is kept as text", "quoting"),
    SHORT: ("too few fields, so the last cells are taken as empty", "ragged"),
    JOINED: ("too many fields, which are taken as one text", "ragged"),
    EXTRA: ("fields past the last column, which are not read", "ragged"),
}


def open_delimited(file: File, encoding: str, reading: Reading) -> Chunks:
    if file.suffix in _BY_SUFFIX:
        reading = replace(reading, may_be_lines=False)
    fit = _Chooser(file, encoding, reading).choose()
    warn_of_uncertain_header(file, fit.top, reading)
    for kind, (problem, setting) in _WARNINGS.items():
        count = fit.irregular[kind]
        if count:
            where = name_places("line", fit.irregular_lines[kind], count)
            rows_have = "row has" if count == 1 else "rows have"
            warn(f"{file}: {count:,} {rows_have} {problem} (see {option(setting)}): {where}.")
    how = f"{fit.dialect}, {encoding.removesuffix('-sig')}, {fit.top.describe('line')}"
    if fit.empty_rows:
        lines = "line" if fit.empty_rows == 1 else "lines"
        how += f", {fit.empty_rows:,} empty {lines} left out"
    tables = partial(grid_tables, source=str(file), how=how, unit="line")
    return lambda: tables(fit.body(), fit.top, fit.width, fit.repair)


class _Chooser:
    """Tries the dialects that the start of a file suggests, and keeps the one that fits best."""

    def __init__(self, file: File, encoding: str, reading: Reading) -> None:
        self._file = file
        self._reading = reading
        skipped = reading.skip_lines or 0
        with file.text(encoding, newline=None) as text:
            self._head = text.read(_HEAD).split("\n", skipped)[-1]
        self._given = reading.delimiter  # None: detect it; "": the file has one column
        if self._given in _DELIMITER_WORDS:
            self._given = _DELIMITER_WORDS[self._given]
        hint = _EXCEL_DELIMITER_HINT.match(self._head)
        if hint:
            self._given = self._given or hint[1]
            skipped += 1
        self._undelimited = Dialect(file, encoding, first_line=skipped + 1, delimiter=None)

    def choose(self) -> Fit:
        fits = []
        failures = {}
        for delimiter in self._delimiters():
            try:
                fit = self._best(self._dialects(delimiter))
            except Inconsistent as failure:
                if self._given or delimiter not in _RARE:
                    failures[delimiter] = failure
                continue
            if fit and (self._given or _is_likely(fit)):
                if delimiter == "\t":  # prose holds commas and the like, but no tabs
                    return fit
                fits.append(fit)
        if fits:
            return self._break_tie(fits)
        if failures:
            raise self._refusal(failures)
        return self._one_column()

    def _delimiters(self) -> Iterable[str]:
        if self._given is None:
            return filter(self._could_be_delimiter, [*DELIMITER_NAMES, *_RARE])
        return [self._given] if self._given else []

    def _refusal(self, failures: dict[str, Inconsistent]) -> TfbertError:
        """Report the failure of an expected delimiter, or else of the one that got furthest."""
        expected = ("\t", _BY_SUFFIX.get(self._file.suffix))
        delimiter = max(failures, key=lambda mark: (mark in expected, failures[mark].line))
        dialect = replace(self._undelimited, delimiter=delimiter, quote='"')
        return TfbertError(
            f"{self._file} looks {dialect}, but {failures[delimiter]}. Repair that line, or set "
            f"{option('delimiter')} and {option('quoting')}; {option('ragged', 'skip')} leaves "
            f"such rows out, and {option('delimiter')} none reads each line as one text."
        )

    def _could_be_delimiter(self, delimiter: str) -> bool:
        count = self._head.count(delimiter)
        if delimiter == "@":
            mentions = re.findall(r"(?m)(?:^|\s)@\w", self._head)
            return len(mentions) < count / 2
        if self._reading.may_be_lines and self._stands_in_prose(delimiter):
            return False
        has_unseen_text = len(self._head) == _HEAD
        return count > 0 or has_unseen_text

    def _stands_in_prose(self, delimiter: str) -> bool:
        """Return whether it is punctuation, with no header above it and no id or label by it."""
        lines = [line for line in self._head.split("\n")[:_SAMPLE_LINES] if line.strip()]
        is_punctuation = delimiter in ",;" and self._is_punctuation(delimiter)
        if not (is_punctuation or self._lines_disagree(delimiter, lines)):
            return False
        if len(lines) == 1 and not self._reading.for_prediction:
            return True
        if is_table_header(lines[0], self._reading):
            return False

        def is_id_or_label(field: str) -> bool:
            return bool(NUMBER.fullmatch(field)) or field in self._reading.model_labels

        rows = [[field.strip() for field in line.split(delimiter)] for line in lines]
        table_rows = [row for row in rows if len(row) > 1 and any(map(is_id_or_label, row))]
        return len(table_rows) <= _NEARLY_ALL * len(rows)

    def _lines_disagree(self, delimiter: str, lines: list[str]) -> bool:
        """Return whether texts to learn from have no common number of fields, as a table has."""
        if self._reading.for_prediction or delimiter not in self._head:
            return False
        if self._quoted_fields(delimiter, '"'):
            return False
        counts = Counter(line.count(delimiter) for line in lines)
        return len(lines) == 1 or max(counts.values()) <= _NEARLY_ALL * len(lines)

    def _dialects(self, delimiter: str) -> list[Dialect]:
        """Return the ways to read quotes, likeliest first."""
        reading = self._reading
        quote = reading.quote or '"'
        unquoted = replace(self._undelimited, delimiter=delimiter)
        if reading.quoting == "off" or quote == delimiter:
            return [unquoted]
        if reading.quoting == "backslash":
            return [replace(unquoted, quote=quote, inner_quotes="backslash")]
        quoted = self._strictly_quoted(unquoted, quote)
        loose = replace(unquoted, quote=quote, inner_quotes="loose")
        if reading.quoting == "on" or reading.quote or self._nearly_all_quoted(delimiter, '"'):
            return [*quoted, loose]

        single_quoted = self._strictly_quoted(unquoted, "'")
        fields = self._quoted_fields(delimiter, "'")
        has_doubled_quotes = any("''" in field[1:-1] for field in fields)
        hold_every_quote = sum(field.count("'") for field in fields) == self._head.count("'")
        if self._nearly_all_quoted(delimiter, "'") or (has_doubled_quotes and hold_every_quote):
            return [*single_quoted, *quoted, unquoted, loose]
        if fields:
            return [*quoted, unquoted, loose, *single_quoted]
        return [*quoted, unquoted, loose]

    def _strictly_quoted(self, dialect: Dialect, quote: str) -> list[Dialect]:
        """Return `dialect` with doubled inner quotes, then with escaped ones if any are seen."""
        dialects = [replace(dialect, quote=quote)]
        if f"\\{quote}" in self._head:
            dialects.append(replace(dialect, quote=quote, inner_quotes="backslash"))
        return dialects

    def _quoted_fields(self, delimiter: str, quote: str) -> list[str]:
        mark = re.escape(delimiter)
        field = rf"{quote}(?:[^{quote}]++|{quote}{quote})*+{quote}"
        return re.findall(rf"(?m)(?:^|(?<={mark})) ?({field})(?={mark}|$)", self._head)

    def _nearly_all_quoted(self, delimiter: str, quote: str) -> bool:
        """Return whether nearly every line has a field in quotes."""

        def has_quoted_field(line: str) -> bool:
            line = delimiter + line + delimiter
            return delimiter + quote in line and quote + delimiter in line

        lines = [line for line in self._head.split("\n")[1:_SAMPLE_LINES] if line.strip()]
        return sum(map(has_quoted_field, lines)) > max(1, _NEARLY_ALL * len(lines))

    def _best(self, dialects: list[Dialect]) -> Fit | None:
        """Return the fit with the fewest irregular rows. Of equal ones, the first wins."""
        best: Fit | None = None
        failures = []
        for dialect in dialects:
            allowed = self._allowed_irregular_rows(dialect, best)
            if allowed is None:
                continue
            try:
                fit = survey(dialect, self._reading, allowed)
            except Inconsistent as failure:
                failures.append(failure)
                continue
            if fit is None:
                continue
            if best is None or fit.irregular.total() < best.irregular.total():
                best = fit
            elif fit.rows != best.rows:
                raise TfbertError(
                    f"{self._file} has {best.rows:,} rows if quotes enclose fields and "
                    f"{fit.rows:,} if they are plain text. Say which with "
                    f"{option('quoting', 'on')} or off."
                )
        if failures and best is None:
            raise max(failures, key=lambda failure: failure.line)
        return best

    def _allowed_irregular_rows(self, dialect: Dialect, best: Fit | None) -> float | None:
        """Return how many irregular rows `dialect` may have, or None if it cannot beat `best`."""
        if best is None:
            is_rare = str(dialect.delimiter) in _RARE and not self._given
            return 0 if is_rare else math.inf
        if dialect.quote is None and best.spans_lines:
            return best.irregular.total()  # a tie shows that the file is ambiguous
        if dialect.quote is None and dialect.delimiter != "\t":
            return None  # where quotes pair up within lines, their commas fill no short row
        if not best.irregular:
            return None
        return best.irregular.total() - 1

    def _break_tie(self, fits: list[Fit]) -> Fit:
        """Choose among delimiters that all fit, by the first of these signs that sets one apart."""
        signs: list[Callable[[Fit], object]] = [
            lambda fit: is_surely_header(list(fit.top.names or ())),
            lambda fit: not fit.irregular,
            lambda fit: fit.dialect.quote and self._quoted_fields(str(fit.dialect.delimiter), '"'),
            lambda fit: not self._is_punctuation(str(fit.dialect.delimiter)),
            lambda fit: fit.dialect.delimiter in DELIMITER_NAMES,
            lambda fit: self._file.suffix == ".csv" and fit.dialect.delimiter in (",", ";"),
        ]
        for sign in signs:
            fits = list(filter(sign, fits)) or fits
        if len(fits) > 1:
            readings = " or as ".join(str(fit.dialect) for fit in fits)
            raise TfbertError(
                f"{self._file} can be read as {readings}. Say which with {option('delimiter')}."
            )
        return fits[0]

    def _is_punctuation(self, delimiter: str) -> bool:
        """Return whether it nearly always stands before a space, or as a decimal comma."""
        in_prose = self._head.count(f"{delimiter} ")
        if delimiter == ",":
            in_prose += len(re.findall(r"\d,(?=\d)", self._head))
        return in_prose > _NEARLY_ALL * self._head.count(delimiter)

    def _one_column(self) -> Fit:
        reading = self._reading
        is_table = self._file.suffix in _BY_SUFFIX and reading.delimiter != "none"
        if not (is_table or reading.for_prediction):  # so that a preview shows what predict reads
            self._reading = replace(reading, may_be_lines=True)
        quoted = replace(self._undelimited, quote=reading.quote or '"')
        if reading.quoting == "backslash":
            dialects = [replace(quoted, inner_quotes="backslash")]
        elif reading.quoting != "off" and (is_table or reading.quote or reading.quoting == "on"):
            dialects = [quoted, replace(quoted, inner_quotes="loose")]
        else:
            dialects = [self._undelimited]
        try:
            fit = self._best(dialects)
        except Inconsistent as problem:
            raise TfbertError(
                f"{self._file}: {problem}. Repair that line, or set {option('delimiter')} and "
                f"{option('quoting')}."
            ) from None
        if fit is None:
            raise TfbertError(f"{self._file} is empty. Give a file with rows in it.")
        return fit


def _is_likely(fit: Fit) -> bool:
    """Return whether the file has enough to show for a delimiter that nobody named."""
    delimiter = str(fit.dialect.delimiter)
    if delimiter not in _RARE or is_surely_header(list(fit.top.names or ())):
        return True
    return delimiter not in _COMMON_IN_PROSE and fit.rows > 2
