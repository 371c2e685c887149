"""The columns of data for search: queries, the texts that answer them, and texts that do not."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfbert._base.errors import TfbertError, listing
from tfbert._data.columns.assignment import Assignment
from tfbert._data.columns.examples import Examples, LabelColumn, RowFilter
from tfbert._data.columns.layouts.cells import holds_printed_lists, parsed
from tfbert._data.columns.roles import LABEL_SETTING, TEXT_SETTING, Role
from tfbert._data.readers.table import TEXT, Table, is_list


def _numbered(marks: str) -> str:
    """Return a pattern for one text of a pair, such as `sentence_A` or `#1 String`."""
    word = "(sentence|sent|text|question|string|s|q)"
    return f"{word}_?[{marks}]|[{marks}]_{word}"


_TEXTS = (lambda column: column.holds_sentences, lambda column: column.holds_words)
_PLURAL = r"s?(_(ctx|passage|doc|document|text|context|answer|sentence|example)s?)?(_?\d+)?"

QUERY = Role(
    title="query",
    setting=TEXT_SETTING,
    names=(
        r"(anchor|query|question|q)(_text)?|queries|premise",
        _numbered("0"),
        _numbered("1a"),
        "title|prompt|instruction",
    ),
    accepts=lambda column: not column.is_list,
    contents=_TEXTS,
)
POSITIVE = Role(
    title="matching text",
    setting=TEXT_SETTING,
    names=(
        f"(positive|pos){_PLURAL}|hypothesis",
        r"(passage|document|doc)s?(_text)?",
        "contexts?",
        r"answers?(_text)?|response",
        f"{_numbered('2b')}|text_pair",
        _numbered("1"),
        "text|sentence|body|content",
    ),
    accepts=lambda column: not column.holds_numbers,
    contents=_TEXTS,
)
NEGATIVES = Role(
    title="negatives",
    setting=TEXT_SETTING,
    names=(f"(hard_?)?(negative|neg){_PLURAL}",),
    accepts=lambda column: not column.holds_numbers,
    contents=_TEXTS,
    most=None,
    is_required=False,
)
SCORE = Role(
    title="score",
    setting=LABEL_SETTING,
    names=(
        r"(score|similarity|relevance|label)s?",
        r"(.*_)?(score|sim|similarity|relatedness|relevance|relevant|rel|label|duplicate|selected)"
        "|rating|grade|quality|cosine|gold|target|y",
        "entailment(_judge?ment)?",
    ),
    accepts=lambda column: not column.holds_records,
    contents=(lambda column: column.holds_numbers or column.is_binary,),
    is_required=False,
    unless=NEGATIVES,
)


class Query(NamedTuple):
    row: int
    text: str
    positives: list[str]
    negatives: list[str]


def holds_several(table: Table, index: int) -> bool:
    return is_list(table.columns[index]) or holds_printed_lists(table, index)


def text_lists(table: Table, index: int) -> list[list[str]]:
    """Return each cell's texts, from a text, a list of texts, or a list of passages' records."""
    if not holds_several(table, index):
        return [[cell] for cell in table.strings(index).to_pylist()]
    cells = (parsed(cell) or [] for cell in table.columns[index].to_pylist())
    lists = (cell if isinstance(cell, list) else [cell] for cell in cells)
    return [[_passage(table, row, item) for item in items] for row, items in enumerate(lists)]


def _passage(table: Table, row: int, item: Any) -> str:
    if not isinstance(item, dict):
        return "" if item is None else str(item)
    if not isinstance(item.get("text"), str):
        raise TfbertError(
            f"{table.at(row)}: a passage has {listing(item)}, but no text. Name its field text."
        )
    return f"{item.get('title') or ''} {item['text']}".strip()


def read_queries(rows: RowFilter, found: Assignment) -> list[Query]:
    """Return the usable rows, whose blank positives and negatives are left out."""
    table = rows.table
    query, positive, *negatives = found.under(TEXT_SETTING)
    texts = table.strings(query).to_pylist()
    lists = zip(*(text_lists(table, index) for index in (positive, *negatives)), strict=True)
    queries = [
        Query(row, text, _filled(own[0]), _filled([each for cell in own[1:] for each in cell]))
        for row, (text, own) in enumerate(zip(texts, lists, strict=True))
    ]
    rows.skip("no text", np.flatnonzero([not (q.text.strip() and q.positives) for q in queries]))
    rows.require_some()
    return [query for query in queries if rows.usable[query.row]]


def _filled(texts: list[str]) -> list[str]:
    return list(filter(str.strip, texts))


def derived_examples(
    rows: RowFilter,
    found: Assignment,
    examples: list[tuple[int, list[str]]],
    labels: tuple[LabelColumn, ...] = (),
) -> Examples:
    """Each of `examples` is a row of the table, and texts that were made from it."""
    table = rows.table
    places, texts = zip(*examples, strict=True)
    return Examples(
        table,
        np.array(places),
        tuple(map(table.name_of, found.under(TEXT_SETTING))),
        tuple(pa.chunked_array([column], TEXT) for column in zip(*texts, strict=True)),
        labels,
        rows.skipped,
        unused=found.unused,
        label_source=tuple(map(table.name_of, found.under(LABEL_SETTING))),
    )
