"""Queries and passages: with a relevance for each, or as positives and negatives."""

from dataclasses import replace

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._data.columns.assignment import Assignment, Names, assign
from tfbert._data.columns.examples import Examples, LabelColumn, RowFilter, examples_from
from tfbert._data.columns.roles import TEXT_SETTING
from tfbert._data.readers.table import Table
from tfbert._tasks.regression.task import NumberColumns
from tfbert._tasks.retrieval import (
    NEGATIVES,
    POSITIVE,
    QUERY,
    SCORE,
    derived_examples,
    holds_several,
    read_queries,
    text_lists,
)

_QUERY = replace(QUERY, repeats=True)
_RELEVANCE = replace(SCORE, title="relevance", is_required=True)

_Judged = tuple[int, str, str, str]  # a row, its query, a passage and its relevance


class RankingColumns(NumberColumns):
    roles = (_QUERY, POSITIVE, NEGATIVES, _RELEVANCE)
    prediction_roles = (_QUERY, POSITIVE, _RELEVANCE)

    def select(self, table: Table, text: Names, label: Names) -> Examples:
        if table.reading.mines_negatives:
            found = assign(table, (_QUERY, POSITIVE, NEGATIVES, SCORE), text, label)
            if not found.of(SCORE) and len(found.under(TEXT_SETTING)) >= 2:
                rows = RowFilter(table)
                return _as_examples(rows, found, _from_negatives(rows, found))
        found = assign(table, self.roles, text, label)
        texts = found.under(TEXT_SETTING)
        if len(texts) < 2 or len(found.of(_RELEVANCE)) != (1 if len(texts) == 2 else 0):
            raise TfbertError(
                f"ranking needs a query and a passage as {option('text')}, and a relevance as "
                f"{option('label')}; or a query, its positives and its negatives as "
                f"{option('text')}."
            )
        if len(texts) == 2 and not holds_several(table, texts[1]):
            return examples_from(table, found, self.holds_lists)
        rows = RowFilter(table)
        judged = _from_lists(rows, found) if len(texts) == 2 else _from_negatives(rows, found)
        return _as_examples(rows, found, judged)


def _as_examples(rows: RowFilter, found: Assignment, judged: list[_Judged]) -> Examples:
    values, codes = np.unique([relevance for *_, relevance in judged], return_inverse=True)
    labels = LabelColumn("relevance", values.tolist(), codes)
    pairs = [(row, [query, passage]) for row, query, passage, _ in judged]
    return derived_examples(rows, found, pairs, (labels,))


def _from_negatives(rows: RowFilter, found: Assignment) -> list[_Judged]:
    """Triplets repeat a positive for each of its negatives, and it counts once."""
    judged: dict[tuple[str, str], _Judged] = {}
    for query in read_queries(rows, found):
        for relevance, passages in (("1", query.positives), ("0", query.negatives)):
            for passage in passages:
                judged.setdefault(
                    (query.text, passage), (query.row, query.text, passage, relevance)
                )
    return list(judged.values())


def _from_lists(rows: RowFilter, found: Assignment) -> list[_Judged]:
    table = rows.table
    passages = text_lists(table, found.of(POSITIVE)[0])
    relevance = text_lists(table, found.of(_RELEVANCE)[0])
    are_unequal = [len(own) != len(its) for own, its in zip(passages, relevance, strict=True)]
    rows.skip("more or fewer labels than passages", np.flatnonzero(are_unequal))
    return [
        (query.row, query.text, passage, label)
        for query in read_queries(rows, found)
        for passage, label in zip(passages[query.row], relevance[query.row], strict=True)
    ]
