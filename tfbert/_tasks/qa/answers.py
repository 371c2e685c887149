"""A row's answers, in the forms in which those are saved, and where they lie in their context."""

import re
from itertools import zip_longest
from typing import Any, NamedTuple

from tfbert._data.columns.layouts.cells import holds_printed_lists, parsed, parsed_column
from tfbert._data.readers.table import Table

_PRINTED_ARRAY = re.compile(r"array\((\[.*?\])(?:,\s*dtype=[^)]*)?\)", re.DOTALL)
_FEW_CHARACTERS = 8


class StatedAnswer(NamedTuple):
    text: str
    offset: Any  # as the file gives it, or None


def read_answers(table: Table, index: int, offsets: list[int]) -> list[list[StatedAnswer]]:
    """Return each row's answers. A row with none has a question that its context cannot answer."""
    cells = table.columns[index].to_pylist()
    if holds_printed_lists(table, index) and table.reading.repair_labels == "on":
        cells = list(map(parsed, cells))
    starts = parsed_column(table, offsets[0]) if offsets else []
    return [_answers_in(cell, start) for cell, start in zip_longest(cells, starts)]


def _answers_in(cell: Any, starts: Any) -> list[StatedAnswer]:
    if isinstance(cell, str) and "answer_start" in cell:  # a record, as pandas prints it
        cell = parsed(_PRINTED_ARRAY.sub(r"\1", cell))
    elif isinstance(cell, str) and (isinstance(starts, list) or cell == "[]"):
        cell = parsed(cell)
    if isinstance(cell, dict):
        return _answers_in(cell.get("text"), cell.get("answer_start"))
    if isinstance(cell, list):
        pairs = zip_longest(cell, starts if isinstance(starts, list) else [starts])
        return [answer for item, start in pairs for answer in _answers_in(item, start)]
    if cell is None or not str(cell).strip():
        return []
    return [StatedAnswer(str(cell), None if starts == "" else starts)]


def stated_start(answer: StatedAnswer) -> int | None:
    try:
        return int(float(answer.offset))
    except (TypeError, ValueError, OverflowError):
        return None


def find_start(context: str, answer: StatedAnswer, repairs: bool) -> int | None:
    """Return where an answer begins. Without `repairs`, that is its offset or its first match."""
    stated = stated_start(answer)
    if stated is not None and stated >= 0 and context.startswith(answer.text, stated):
        return stated
    matches = [match.start() for match in re.finditer(f"(?={re.escape(answer.text)})", context)]
    if not repairs:
        return next(iter(matches), None) if answer.offset is None else None
    whole_words = [start for start in matches if _stands_alone(context, start, answer.text)]
    if answer.offset is None:
        return next(iter(whole_words or matches), None)
    if stated is None or stated < 0:
        return None

    def distance(start: int) -> int:
        """Other tools count UTF-16's units or bytes, or saw two characters at a line's end."""
        before = context[:start]
        utf16_units = len(before.encode("utf-16-le")) // 2
        counts = (start, utf16_units, len(before.encode()), start + before.count("\n"))
        return min(abs(count - stated) for count in counts)

    near = [start for start in matches if distance(start) <= _FEW_CHARACTERS]
    return min(
        [start for start in near if start in whole_words] or near, key=distance, default=None
    )


def _stands_alone(context: str, start: int, text: str) -> bool:
    before = context[max(0, start - 1) : start]
    after = context[start + len(text) : start + len(text) + 1]
    return not (before.isalnum() and text[0].isalnum()) and not (
        after.isalnum() and text[-1].isalnum()
    )
