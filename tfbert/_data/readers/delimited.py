"""Delimited text. The dialect is the reading that is most consistent over the whole file."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._data.readers.dialect import NAMES, Dialect, Inconsistent
from tfbert._data.readers.file import File
from tfbert._data.readers.grid import grid_tables, is_table_header, warn_of_doubtful_header
from tfbert._data.readers.header import NUMBER, is_surely_header
from tfbert._data.readers.survey import EXTRA, JOINED, LOOSE, SHORT, Fit, survey
from tfbert._data.readers.table import Chunks, Reading, name_places

_RARE = "\x01\x1f^~¦§:#"  # these count only where every row agrees
_COMMON_IN_PROSE = ":#"  # and these only under a header
_BY_SUFFIX = {".tsv": "\t", ".tab": "\t", ".csv": ","}
_HEAD = 1 << 18
_NEARLY_ALL = 0.9
_NOTES = {
    LOOSE: "a stray quote, which is kept as text (see --quoting)",
    SHORT: "too few fields, so the last cells are taken as empty (see --ragged)",
    JOINED: "too many fields, which are taken as one text (see --ragged)",
    EXTRA: "fields past the last column, which are not read (see --ragged)",
}


def open_delimited(file: File, encoding: str, reading: Reading) -> Chunks:
    file.require_short_lines()
    if file.suffix in _BY_SUFFIX:
        reading = replace(reading, may_be_lines=False)
    fit = _Chooser(file, encoding, reading).choose()
    warn_of_doubtful_header(file, fit.top, reading)
    for kind, note in _NOTES.items():
        if count := fit.odd[kind]:
            where = name_places("line", fit.lines[kind], count)
            warn(f"{file}: {count:,} {'row has' if count == 1 else 'rows have'} {note}: {where}.")
    how = f"{fit.dialect}, {encoding.removesuffix('-sig')}, {fit.top.words('line')}"
    if fit.empty_rows:
        how += f", {fit.empty_rows:,} empty line{'s' * (fit.empty_rows > 1)} left out"
    tables = partial(grid_tables, source=str(file), how=how, unit="line")
    return lambda: tables(fit.body(), fit.top, fit.width, fit.mend)


class _Chooser:
    def __init__(self, file: File, encoding: str, reading: Reading) -> None:
        self._file, self._reading, skipped = file, reading, reading.skip_lines or 0
        with file.text(encoding, newline=None) as text:
            self._head = text.read(_HEAD).split("\n", skipped)[-1]
        spelled = {"tab": "\t", "\\t": "\t", "none": ""}
        self._given = reading.delimiter and spelled.get(reading.delimiter, reading.delimiter)
        if hint := re.match(r'"?sep=([^\n"])"?[,;\t]*\n', self._head):  # Excel's
            self._given, skipped = self._given or hint[1], skipped + 1
        self._plain = Dialect(file, encoding, skipped + 1, None)

    def choose(self) -> Fit:
        delimiters = [*NAMES, *_RARE] if self._given is None else [self._given]
        fits, failures = [], []
        for delimiter in delimiters:
            if not delimiter or not (self._given or self._could_be(delimiter)):
                continue
            try:
                fit = self._best(self._dialects(delimiter))
            except Inconsistent as failure:
                if self._given or delimiter not in _RARE:
                    failures.append((delimiter, failure))
                continue
            if fit and (self._given or _is_likely(fit)):
                if delimiter == "\t":  # prose holds commas and the like, but no tabs
                    return fit
                fits.append(fit)
        if fits:
            return self._among(fits)
        if failures:
            expected = "\t", _BY_SUFFIX.get(self._file.suffix)
            delimiter, problem = max(failures, key=lambda f: (f[0] in expected, f[1].line))
            raise TfbertError(
                f"{self._file} looks {replace(self._plain, delimiter=delimiter, quote=chr(34))}, "
                f"but {problem}. Mend that line, or set --delimiter and --quoting; --ragged skip "
                "leaves such rows out, and --delimiter none reads each line as one text."
            )
        return self._one_column()

    def _could_be(self, delimiter: str) -> bool:
        count = self._head.count(delimiter)
        if delimiter == "@":  # and not a mention
            return len(re.findall(r"(?m)(?:^|\s)@\w", self._head)) < count / 2
        if self._reading.may_be_lines and self._stands_in_prose(delimiter):
            return False
        return count > 0 or len(self._head) == _HEAD

    def _stands_in_prose(self, delimiter: str) -> bool:
        """Whether it is punctuation, with no header above it and no id or label beside it."""
        lines = [line for line in self._head.split("\n")[:200] if line.strip()]
        if delimiter not in ",;" or not self._is_punctuation(delimiter):
            return False
        if is_table_header(lines[0], self._reading):
            return False

        def is_no_text(field: str) -> bool:
            return bool(NUMBER.fullmatch(field)) or field in self._reading.model_labels

        rows = [[field.strip() for field in line.split(delimiter)] for line in lines]
        beside = [row for row in rows if len(row) > 1 and any(map(is_no_text, row))]
        return len(beside) <= _NEARLY_ALL * len(rows)

    def _dialects(self, delimiter: str) -> list[Dialect]:
        """The ways to read quotes, likeliest first."""
        reading, bare = self._reading, replace(self._plain, delimiter=delimiter)
        quoted = replace(bare, quote=reading.quote or '"')
        escaped, loose = replace(quoted, inner="backslash"), replace(quoted, inner="loose")
        if reading.quoting == "off" or quoted.quote == delimiter:
            return [bare]
        if reading.quoting == "backslash":
            return [escaped]
        found = [quoted, *[escaped] * (f"\\{quoted.quote}" in self._head)]
        if reading.quoting == "on" or reading.quote or self._nearly_all_hold(delimiter, '"'):
            return [*found, loose]
        single = [replace(d, quote="'") for d in (quoted, escaped)][: 1 + ("\\'" in self._head)]
        enclosed = self._enclosed(delimiter, "'")
        doubles = any("''" in field[1:-1] for field in enclosed)
        are_all = sum(field.count("'") for field in enclosed) == self._head.count("'")
        if self._nearly_all_hold(delimiter, "'") or (doubles and are_all):
            return [*single, *found, bare, loose]
        return [*found, bare, loose, *single * bool(enclosed)]

    def _enclosed(self, delimiter: str, quote: str) -> list[str]:
        mark = re.escape(delimiter)
        field = rf"{quote}(?:[^{quote}]++|{quote}{quote})*+{quote}"
        return re.findall(rf"(?m)(?:^|(?<={mark})) ?({field})(?={mark}|$)", self._head)

    def _nearly_all_hold(self, delimiter: str, quote: str) -> bool:
        """Whether nearly every line has a field in quotes."""
        lines = [line for line in self._head.split("\n")[1:200] if line.strip()]
        marks = (
            (f"{delimiter}{quote}", f"{quote}{delimiter}", f"{delimiter}{x}{delimiter}")
            for x in lines
        )
        count = sum(opens in line and closes in line for opens, closes, line in marks)
        return count > max(1, _NEARLY_ALL * len(lines))

    def _best(self, dialects: list[Dialect]) -> Fit | None:
        best: Fit | None = None
        failures = []
        for dialect in dialects:
            is_rival = best and best.spans_lines and dialect.quote is None
            # Where quotes pair up within lines, the commas inside them fill no short row.
            is_needless = dialect.quote is None and dialect.delimiter != "\t"
            if best and not is_rival and (is_needless or not best.odd):
                continue
            is_rare = str(dialect.delimiter) in _RARE and not self._given
            most = best.odd.total() - (not is_rival) if best else 0 if is_rare else math.inf
            try:
                fit = survey(dialect, self._reading, most)
            except Inconsistent as failure:
                failures.append(failure)
                continue
            if fit and best and fit.odd.total() == best.odd.total():
                if fit.rows != best.rows:
                    raise TfbertError(
                        f"{self._file} has {best.rows:,} rows if quotes enclose fields and "
                        f"{fit.rows:,} if they are plain text. Say which with --quoting on or off."
                    )
            elif fit:
                best = fit
        if failures and not best:
            raise max(failures, key=lambda failure: failure.line)
        return best

    def _among(self, fits: list[Fit]) -> Fit:
        signs: list[Callable[[Fit], object]] = [
            lambda fit: is_surely_header(list(fit.top.names or ())),
            lambda fit: not fit.odd,
            lambda fit: fit.dialect.quote and self._enclosed(str(fit.dialect.delimiter), '"'),
            lambda fit: not self._is_punctuation(str(fit.dialect.delimiter)),
            lambda fit: fit.dialect.delimiter in NAMES,
            lambda fit: self._file.suffix == ".csv" and fit.dialect.delimiter in (",", ";"),
        ]
        for sign in signs:
            fits = list(filter(sign, fits)) or fits
        if len(fits) > 1:
            raise TfbertError(
                f"{self._file} can be read as {' or as '.join(str(f.dialect) for f in fits)}. "
                "Say which with --delimiter."
            )
        return fits[0]

    def _is_punctuation(self, delimiter: str) -> bool:
        """Whether it always stands before a space, or as a decimal comma."""
        decimals = len(re.findall(r"\d,(?=\d)", self._head)) if delimiter == "," else 0
        count = self._head.count(delimiter)
        return self._head.count(f"{delimiter} ") + decimals > _NEARLY_ALL * count

    def _one_column(self) -> Fit:
        reading, dialects = self._reading, [self._plain]
        is_table = self._file.suffix in _BY_SUFFIX and reading.delimiter != "none"
        if not (is_table or reading.for_prediction):  # so that a preview shows what predict reads
            self._reading = replace(reading, may_be_lines=True)
        if reading.quoting != "off" and (is_table or reading.quote or reading.quoting != "auto"):
            quoted = replace(self._plain, quote=reading.quote or '"')
            dialects = [quoted, replace(quoted, inner="loose")]
            if reading.quoting == "backslash":
                dialects = [replace(quoted, inner="backslash")]
        try:
            fit = self._best(dialects)
        except Inconsistent as problem:
            raise TfbertError(
                f"{self._file}: {problem}. Mend that line, or set --delimiter and --quoting."
            ) from None
        if fit is None:
            raise TfbertError(f"{self._file} is empty. Give a file with rows in it.")
        return fit


def _is_likely(fit: Fit) -> bool:
    is_named = is_surely_header(list(fit.top.names or ()))
    delimiter = str(fit.dialect.delimiter)
    if delimiter in _RARE:
        return is_named or (delimiter not in _COMMON_IN_PROSE and fit.rows > 2)
    return True
