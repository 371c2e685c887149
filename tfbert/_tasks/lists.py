"""Several labels in one cell: real lists, `['a', 'b']`, `3,17`, `a;b` or `a|b`."""

import re
from typing import Any

from tfbert._data.examples import LabelColumn
from tfbert._errors import TfbertError, listing
from tfbert._tasks.labels import key, number

_SEPARATORS = "|;,"
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,'"][^,]*)""")


def split(values: list[Any]) -> list[tuple[str, ...]]:
    """Each cell's labels."""
    texts = [value for value in values if isinstance(value, str)]
    separator = _separator(texts)
    cells = [
        _parts(value, separator) if isinstance(value, str) else value or () for value in values
    ]
    cells = [tuple(filter(None, map(str.strip, cell))) for cell in cells]
    sizes = {len(cell) for cell in cells if cell}
    # [0, 1, 0] is a row of flags, and not the labels 0 and 1.
    is_flags = all(key(part) in (0, 1) for cell in cells for part in cell)
    if is_flags and len(sizes) == 1 and sizes != {1}:
        return [tuple(str(i) for i, part in enumerate(cell) if key(part)) for cell in cells]
    return cells


def look_like_lists(column: LabelColumn) -> bool:
    values = [value for value in column.values if value]
    if any(isinstance(value, tuple) for value in values):
        return True
    if values and all(_is_bracketed(value) for value in values):
        return True
    if (separator := _separator(values)) is None:
        return False
    cells = [_parts(value, separator) for value in values]
    several = [cell for cell in cells if len(cell) > 1]
    if separator == "," and all(number(value) is not None for value in values):
        return _are_ids_and_not_decimals(column, several)
    # In a class named "Food, drink" the parts stand nowhere else.
    alone = {key(cell[0]) for cell in cells if len(cell) == 1}
    parts = [key(part) for cell in several for part in cell]
    recurring = sum(part in alone or parts.count(part) > 1 for part in parts[:500])
    return recurring >= len(parts[:500]) / 2


def _are_ids_and_not_decimals(column: LabelColumn, pairs: list[tuple[str, ...]]) -> bool:
    if not all(part.isdecimal() and part == str(int(part)) for pair in pairs for part in pair):
        return False
    ids = {value for value in column.values if value.isdecimal()}
    if sum(second in ids for _, second in pairs) <= len(pairs) / 2:
        return False
    if len(pairs) >= 8 and all(int(first) < int(second) for first, second in pairs):
        return True
    raise TfbertError(
        f"the labels {listing(map(','.join, pairs), most=3)} in column {column.name!r} could be "
        "lists or decimal numbers. Say which with --task multilabel or --task regression."
    )


def _separator(values: list[str]) -> str | None:
    return next((mark for mark in _SEPARATORS if any(mark in value for value in values)), None)


def _is_bracketed(value: str) -> bool:
    return value[:1] + value[-1:] in ("[]", "()", "{}")


def _parts(value: str, separator: str | None) -> tuple[str, ...]:
    if _is_bracketed(value):
        if re.fullmatch(r"[\d\s.]*", value[1:-1]):  # NumPy prints its arrays without commas
            return tuple(value[1:-1].split())
        return tuple("".join(groups).strip() for groups in _ITEM.findall(value[1:-1]))
    return tuple(map(str.strip, value.split(separator))) if separator else (value,)
