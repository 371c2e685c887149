"""A question, its context and its answers."""

import json
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from tfbert._base.console import caveat, say
from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._contracts.columns import Columns
from tfbert._data.columns.assignment import Names, assign, assign_by_name
from tfbert._data.columns.examples import Examples, Texts, examples_from
from tfbert._data.columns.profiles import Profile
from tfbert._data.columns.roles import LABEL_SETTING, TEXT_SETTING, Role
from tfbert._data.readers.table import SCORING, TEXT, Table, is_list
from tfbert._tasks.qa.answers import find_start, read_answers, stated_start

_MISPLACED = "an answer that is not at its stated offset"
_NOT_FOUND = "an answer that is not in its context"
_MOST = 0.8  # of the answers


def _are_excerpts(table: Table, answers: int, context: int) -> bool:
    rows = zip(table.sample(answers), table.sample(context), strict=False)
    texts = [(cell[0] if isinstance(cell, list) else cell, whole) for cell, whole in rows if cell]
    found = [text for text, whole in texts if str(text).strip("[]'\" ") in str(whole)]
    return len(found) > _MOST * len(texts)


def _holds_excerpts(column: Profile) -> bool:
    table = column.table
    others = [index for index, cells in enumerate(table.columns) if not is_list(cells)]
    return any(_are_excerpts(table, column.index, i) for i in others if i != column.index)


_TEXTS = (lambda column: column.holds_sentences, lambda column: column.holds_words)
_QUESTION = Role(
    title="question", setting=TEXT_SETTING, names=("questions?(_text)?", "query|q"), contents=_TEXTS
)
_CONTEXT = Role(
    title="context",
    setting=TEXT_SETTING,
    names=("context", "passage", "paragraph|document|article|story|ctx", "text"),
    accepts=lambda column: not column.is_list and not column.is_nested,
    contents=_TEXTS,
)
_ANSWERS = Role(
    title="answers",
    setting=LABEL_SETTING,
    names=("answers", "answer", "answers?_texts?", "ans|a", "text"),
    contents=(_holds_excerpts,),
)
_OFFSETS = Role(
    title="offsets",
    setting=None,
    names=(
        "(answers?_)?answer_starts?",
        r"(answers?_|ans_|char_)?(start|begin|offset)s?(_(pos|position|index|idx|char|offset)s?)?",
    ),
    is_required=False,
)


class AnswerColumns(Columns):
    roles = (_QUESTION, _CONTEXT, _ANSWERS, _OFFSETS)
    prediction_roles = (_QUESTION, _CONTEXT, _ANSWERS)
    needs_pairs = True

    def claims(self, table: Table, text: Names, label: Names) -> bool:
        """Answers that are not taken from the context may be classes, or targets."""
        with suppress(TfbertError):
            found = assign_by_name(table, self.roles, text, label)
            texts = found.under(TEXT_SETTING)
            if len(texts) != 2 or len(found.of(_ANSWERS)) != 1:
                return False
            (answers,) = found.of(_ANSWERS)
            has_records = any("answer_start" in str(cell) for cell in table.sample(answers))
            is_chosen_by_name = not (text or label) or table.names[answers].startswith("answer")
            are_excerpts = is_chosen_by_name and _are_excerpts(table, answers, texts[1])
            return bool(found.of(_OFFSETS)) or has_records or are_excerpts
        return False

    def cells(self, table: Table, columns: list[int]) -> Texts:
        _require_two(columns)
        return tuple(map(table.strings, columns))

    def select(self, table: Table, text: Names, label: Names) -> Examples:
        """Return examples whose label is JSON: the answers' texts, and one's place."""
        if label and f"{label[0]}.text" in table.names:
            label = (f"{label[0]}.text",)
        # The answers come first, since only their content sets them apart.
        found = assign(table, (_ANSWERS, _QUESTION, _CONTEXT, _OFFSETS), text, label)
        _require_two(found.under(TEXT_SETTING))
        index = found.of(_ANSWERS)[0]
        table = _with_spans(table, found.of(_CONTEXT)[0], index, found.of(_OFFSETS))
        examples = examples_from(table, found, self.holds_lists, self.cells, are_labels_texts=True)
        record = table.names[index].removesuffix(".text")
        return replace(examples, label_source=(record,)) if record in table.names else examples


def _require_two(columns: list[int]) -> None:
    if len(columns) != 2:
        raise TfbertError(
            f"qa reads a question and its context. Give {option('text')} both, in that order."
        )


def _with_spans(table: Table, context_index: int, index: int, offsets: list[int]) -> Table:
    repairs = table.reading.repair_labels == "on"
    contexts = table.strings(context_index).to_pylist()
    cells = []
    moved = []
    faults: dict[str, list[int]] = {_MISPLACED: [], _NOT_FOUND: []}
    for row, answers in enumerate(read_answers(table, index, offsets)):
        span = None
        for answer in answers:
            start = find_start(contexts[row], answer, repairs)
            if start is not None:
                text = answer.text
                span = (start + len(text) - len(text.lstrip()), start + len(text.rstrip()))
                if stated_start(answer) not in (None, start):
                    moved.append(row)
                break
        if answers and not span:
            faults[_NOT_FOUND if answers[0].offset is None else _MISPLACED].append(row)
        cells.append(json.dumps({"texts": [answer.text for answer in answers], "span": span}))
    if moved:
        say(
            "Answers",
            f"{len(moved):,} offsets are moved to the nearest match: {table.where(moved)}",
        )
    for reason, rows in faults.items():
        if table.reading.splits != SCORING:
            if repairs and len(rows) > max(2, len(table) / 2):
                raise TfbertError(
                    f"{table.source} has {reason} in {len(rows):,} of its {len(table):,} rows: "
                    f"{table.where(rows)}. Check {option('text')} and {option('label')}, or "
                    "correct the answers."
                )
            table = table.with_fault(reason, rows)
        elif rows:
            where = table.where(rows)
            caveat(f"{table.source} has {len(rows):,} with {reason}, scored by its text: {where}.")
    return table.with_cells(index, pa.chunked_array([cells], TEXT))
