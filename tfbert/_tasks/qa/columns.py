"""A question, its context and its answers, in the forms in which those are saved."""

import json
import re
from itertools import zip_longest
from typing import Any

import pyarrow as pa

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, listing
from tfbert._data.columns.choice import NoLabel
from tfbert._data.columns.examples import Examples, Texts, select_examples
from tfbert._data.columns.layouts.cells import parsed, parsed_column
from tfbert._data.readers.table import SCORING, TEXT, Table
from tfbert._tasks.columns import Columns, Names, first_of

Answer = tuple[str, Any]  # its text, and its offset as the file gives it, if it does

_ANSWERS = ("answers", "answer", "answer_text")
_PRINTED_ARRAY = re.compile(r"array\((\[.*?\])(?:,\s*dtype=[^)]*)?\)", re.DOTALL)
_MISPLACED = "an answer that is not at its stated offset"
_NOT_FOUND = "an answer that is not in its context"


class AnswerColumns(Columns):
    needs_pairs = True

    def claims(self, table: Table, text: Names, label: Names) -> bool:
        """Claim only answers that come with offsets. Plain ones may be classes, or targets."""
        name = _answers_name(table, label)
        if name is None or len(text or self.default_text(table)) != 2:
            return False
        if _offsets_name(table, name):
            return True
        return any(
            "answer_start" in str(cell) for cell in table.sample(table.require(name, "--label"))
        )

    def default_text(self, table: Table) -> Names:
        names = (*first_of(table, ("question",)), *first_of(table, ("context", "passage")))
        return names if len(names) == 2 else ()

    def cells(self, table: Table, columns: list[int]) -> Texts:
        if len(columns) != 2:
            raise TfbertError(
                "qa reads a question and its context. Give --text both, in that order."
            )
        return tuple(map(table.strings, columns))

    def select(self, table: Table, text: Names, label: Names) -> Examples:
        """Return examples whose label is JSON: the answers' texts, and one's place."""
        if table.names == ("0", "1", "2"):
            text = text or ("0", "1")
            label = label or ("2",)
        text = text or self.default_text(table)
        name = _answers_name(table, label)
        if len(text) != 2 or name is None:
            raise (NoLabel if text and not label else TfbertError)(
                f"qa needs a question, a context and answers, and {table.source} has "
                f"{listing(table.names)}. Name two with --text, and the answers with --label."
            )
        contexts = table.strings(table.require(text[1], "--text")).to_pylist()
        cells = []
        faults: dict[str, list[int]] = {_MISPLACED: [], _NOT_FOUND: []}
        for row, (context, answers) in enumerate(zip(contexts, _answers(table, name), strict=True)):
            span = next(filter(None, (_span(context, *answer) for answer in answers)), None)
            if answers and not span:
                faults[_NOT_FOUND if answers[0][1] is None else _MISPLACED].append(row)
            cells.append(json.dumps({"texts": [words for words, _ in answers], "span": span}))
        for reason, rows in faults.items():
            if table.reading.splits != SCORING:
                table = table.with_fault(reason, rows)
            elif rows:
                where = table.where(rows)
                warn(
                    f"{table.source} has {len(rows):,} with {reason}, scored by its text: {where}."
                )
        table = table.with_column(name, pa.chunked_array([cells], TEXT))
        return select_examples(
            table, text, (name,), self.holds_lists, self.cells, are_labels_texts=True
        )


def _answers_name(table: Table, label: Names) -> str | None:
    if not label:
        return _column_like(table, _ANSWERS)
    index = table.find(label[0])
    return None if index is None else table.names[index]


def _offsets_name(table: Table, name: str) -> str | None:
    return _column_like(table, (f"{name}.answer_start", "answer_start"))


def _column_like(table: Table, usual: Names) -> str | None:
    """Return the first of these columns, in any case and with any marks between its words."""
    by_letters = {_letters(name): name for name in reversed(table.names)}
    return next(filter(None, (by_letters.get(_letters(name)) for name in usual)), None)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _answers(table: Table, name: str) -> list[list[Answer]]:
    """Return each row's answers. A row with none has a question that its context cannot answer."""
    index = table.require(f"{name}.text" if f"{name}.text" in table.names else name, "--label")
    offsets = _offsets_name(table, name)
    starts = parsed_column(table, table.require(offsets, "--label")) if offsets else []
    rows = zip_longest(table.columns[index].to_pylist(), starts)
    return [_answers_in(cell, start) for cell, start in rows]


def _answers_in(cell: Any, starts: Any) -> list[Answer]:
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
    return [(str(cell), None if starts == "" else starts)]


def _span(context: str, text: str, given: Any) -> tuple[int, int] | None:
    """Return where an answer lies, without its outer spaces. With no offset, search for it."""
    try:
        start = context.find(text) if given is None else int(float(given))
    except (TypeError, ValueError, OverflowError):
        return None
    if start < 0 or not context.startswith(text, start):
        return None
    return start + len(text) - len(text.lstrip()), start + len(text.rstrip())
