"""Numeric labels as people write them: 16,455 or 1.870,09 or $12.50 or 45%."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from tfbert._base.options import option
from tfbert._contracts.label_names import number
from tfbert._data.columns.examples import LabelColumn
from tfbert._data.columns.guesses import Guess, settle

_CURRENCY = r"(?:[A-Z]{0,3}[$\u00a2-\u00a5\u20a0-\u20bf] ?|[A-Z]{3} )"
_AMOUNT = re.compile(
    rf"(?P<sign>[+-]?)(?P<before>{_CURRENCY}?)(?P<digits>[+-]?[.,]?\d(?:[\d.,' ]*\d)?)"
    r"(?P<after> ?(?:[^\W\d_]|[%\u00b0/$\u00a2-\u00a5\u20a0-\u20bf]){0,8})"
)
_MARKS = {"comma": ",", "point": "."}
_ENOUGH = 8  # values, for a pattern to be no accident


@dataclass(frozen=True)
class Amount:
    digits: str  # with their sign, and with the marks between them
    unit: str


def as_amount(text: str) -> Amount | None:
    """Split a number from its currency or unit. None if the text is no such thing."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    found = _AMOUNT.fullmatch(text.strip()) if len(text) < 100 else None
    if found is None:
        return None
    digits = found["sign"] + found["digits"]
    if re.fullmatch(r"[+-]?\d{1,3}(?:[' ]\d{3})+(?:[.,]\d+)?", digits):
        digits = re.sub("[' ]", "", digits)
    bare = digits.lstrip("+-")
    if number(digits) is None and not any(_is_grouped(bare, mark) for mark in _MARKS.values()):
        return None
    return Amount(digits, (found["before"] + found["after"]).strip().casefold())


def read_numbers(column: LabelColumn) -> list[float | None]:
    """The number of each distinct value. None where it has none, or not the column's usual unit."""
    texts = [str(value) for value in column.values]
    amounts = list(map(as_amount, texts))
    units = Counter(amount.unit for amount in amounts if amount and amount.unit)
    allowed = ("", *(unit for unit, _ in units.most_common(1)))
    mark = _MARKS.get(thousands_mark(column))
    numbers = []
    for text, amount in zip(texts, amounts, strict=True):
        if amount is None or amount.unit not in allowed:
            numbers.append(number(text))
        elif mark is None or mark not in amount.digits:
            numbers.append(number(amount.digits))
        elif _is_grouped(amount.digits.lstrip("+-"), mark):
            numbers.append(number(amount.digits.replace(mark, "")))
        else:
            numbers.append(None)
    return numbers


def thousands_mark(column: LabelColumn) -> str:
    """Return `comma`, `point` or `none`, as the `thousands` setting spells them."""
    if column.thousands != "auto":
        return column.thousands
    amounts = filter(None, (as_amount(str(value)) for value in column.values))
    digits = [amount.digits.lstrip("+-") for amount in amounts]
    for name, mark in _MARKS.items():
        marked = [value for value in digits if mark in value]
        if marked and all(_is_grouped(value, mark) for value in marked):
            subject = f"the label {marked[0]} in column {column.name!r}"
            found = settle(subject, _guesses(name, marked, digits))
            if found != "none":
                return found
    return "none"


def _guesses(name: str, marked: list[str], digits: list[str]) -> Iterator[Guess[str]]:
    """Each of `marked` has three digits after every mark, as both 16,455 and 3.800 have."""
    mark = _MARKS[name]
    grouped = Guess(name, "thousands", option("thousands", name))
    if any(number(value) is None for value in marked):  # 1,870.09 and 1,200,000 are plain
        yield grouped
        return
    whole = [int(value) for value in digits if value.isdecimal()]
    is_decimal = any(value >= 1000 for value in whole)
    # A file that writes 3 for 3.000 would not write 3.800, or three decimals everywhere else.
    is_padded = len(marked) >= _ENOUGH or any(value.endswith("0") for value in marked)
    if is_decimal or (mark == "." and not (whole and len(marked) >= _ENOUGH)):
        yield Guess("none", "decimals", option("thousands", "none"))
        return
    largest = max(int(value.partition(mark)[0]) for value in marked)
    if mark == "," and whole and is_padded and max(whole) > largest + 1:
        yield grouped
        return
    objection = f"the {name} may as well stand between thousands"
    yield Guess("none", "a decimal number", option("thousands", "none"), objection)
    yield Guess(name, "thousands", option("thousands", name), objection)


def _is_grouped(digits: str, mark: str) -> bool:
    """Whether `mark` stands between thousands, and the other mark only before decimals."""
    decimal = "." if mark == "," else ","
    pattern = rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{decimal}]\d+)?"
    return re.fullmatch(pattern, digits) is not None
