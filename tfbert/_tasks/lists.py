"""Several labels in one cell: real lists, `['a', 'b']`, `3,17`, `a;b` or `a|b`."""

import re
from typing import Any, NamedTuple

from tfbert._base.errors import TfbertError, clip, listing
from tfbert._base.options import option
from tfbert._contracts.label_names import key, number
from tfbert._data.columns.examples import LabelColumn
from tfbert._data.columns.layouts.cells import parsed
from tfbert._tasks.numbers import as_amount

_SEPARATORS = "|;,"
_COMBINATIONS_OF_A_LABEL = 1.5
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
    # [0, 1, 0] is a multi-hot row, and not the labels 0 and 1.
    is_multi_hot = all(key(part) in (0, 1) for cell in cells for part in cell)
    if is_multi_hot and len(sizes) == 1 and sizes != {1}:
        return [tuple(str(i) for i, part in enumerate(cell) if key(part)) for cell in cells]
    return cells


class Objection(NamedTuple):
    words: str
    is_certain: bool  # whether the cells are surely classes


def look_like_lists(column: LabelColumn) -> bool:
    """Whether each cell holds any number of labels, so that an empty one holds none."""
    if column.holds_single_choices:
        return False
    return has_list_form(column) and against_lists(column) is None


def has_list_form(column: LabelColumn) -> bool:
    values = [value for value in column.values if value]
    if any(isinstance(value, tuple) for value in values):
        return True
    if values and all(_is_bracketed(value) for value in values):
        return True
    separator = _separator(values)
    if separator is None:
        return False
    cells = [_parts(value, separator) for value in values]
    several = [cell for cell in cells if len(cell) > 1]
    if separator == "," and _could_be_amounts(values, several):
        return _are_ids_and_not_numbers(column, several)
    # In a class named "Food, drink" the parts stand nowhere else.
    alone = {key(cell[0]) for cell in cells if len(cell) == 1}
    parts = [key(part) for cell in several for part in cell]
    recurring = [part for part in parts[:500] if part in alone or parts.count(part) > 1]
    return len(recurring) >= len(parts[:500]) / 2


def against_lists(column: LabelColumn) -> Objection | None:
    """Object if splitting would cut up a class such as `Yes, partly`."""
    values = [value for value in column.values if value]
    if any(isinstance(value, tuple) or _is_bracketed(value) for value in values):
        return None
    separator = _separator(values)
    if separator not in (",", ";"):
        return None
    cells = {value: [key(part) for part in _parts(value, separator)] for value in values}
    leading = {parts[0] for parts in cells.values()}
    several = [value for value, parts in cells.items() if len(parts) > 1]
    phrases = [v for v in several if f"{separator} " in v and not leading.issuperset(cells[v])]
    if len(phrases) <= len(several) / 2:
        return None
    # Real lists combine a few labels in many ways.
    labels = {part for parts in cells.values() for part in parts}
    if len(cells) >= _COMBINATIONS_OF_A_LABEL * len(labels):
        return None
    words = f"{clip(phrases[0])!r} has a part that is no label by itself"
    return Objection(words, is_certain=len(labels) >= len(cells))


def require_names(column: LabelColumn) -> None:
    """Refuse lists whose items are records, probabilities or counts, and so name no labels."""
    cells = [cell for cell in split(column.values) if cell]
    where = f"column {column.name!r}"
    items = [item for cell in cells for item in cell]
    records = [item for item in items if isinstance(parsed(item), dict | list)]
    records += [v for v in column.values if isinstance(v, str) and isinstance(parsed(v), dict)]
    if records:
        raise TfbertError(
            f"{where} holds records, such as {clip(records[0])!r}, and no names of labels. Choose "
            f"another column with {option('label')}, or set {option('task', 'seq2seq')} for a "
            "model that writes them."
        )
    numbers = [number(item) for item in items]
    if len({len(cell) for cell in cells}) != 1 or len(cells[0]) < 2 or None in numbers:
        return
    repeats = [cell for cell in cells if len(set(cell)) < len(cell)]
    if any(value % 1 for value in filter(None, numbers)) or len(repeats) > len(cells) / 4:
        raise TfbertError(
            f"{where} holds a probability or a count for each class, as in [{listing(cells[0])}], "
            "and those do not sum to 1. Divide each row by its sum, or set "
            f"{option('task', 'multilabel')} if these numbers are names of labels."
        )


def _could_be_amounts(values: list[str], several: list[tuple[str, ...]]) -> bool:
    """A long list of codes of three digits looks like millions, but has no shorter first part."""
    amounts = [value for value in values if number(value) is not None or as_amount(value)]
    parts = [part for cell in several for part in cell]
    are_codes = all(re.fullmatch(r"[1-9]\d\d", part) for part in parts)
    return len(amounts) == len(values) and not (are_codes and len(parts) > 2 * len(several))


def _are_ids_and_not_numbers(column: LabelColumn, several: list[tuple[str, ...]]) -> bool:
    if not all(part.isdecimal() and part == str(int(part)) for cell in several for part in cell):
        return False
    ids = {value for value in column.values if value.isdecimal()}
    if len([cell for cell in several if cell[-1] in ids]) <= len(several) / 2:
        return False
    if len(several) >= 8 and all(int(cell[0]) < int(cell[1]) for cell in several):
        return True
    raise TfbertError(
        f"the labels {listing(map(','.join, several), most=3)} in column {column.name!r} could be "
        f"lists or numbers. Say which with {option('task', 'multilabel')} or "
        f"{option('task', 'regression')}."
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
