"""Pairs that belong together, with any number of negatives, or pairs with a score."""

import math
from itertools import cycle, islice
from statistics import median_high
from typing import Any

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.columns import Columns
from tfbert._data.columns.assignment import Assignment, Names, assign
from tfbert._data.columns.examples import Examples, RowFilter, examples_from
from tfbert._data.columns.roles import TEXT_SETTING
from tfbert._data.readers.table import Table
from tfbert._tasks.embedding.entailment import entailment_classes, entailment_queries
from tfbert._tasks.embedding.labels import largest_score
from tfbert._tasks.retrieval import (
    NEGATIVES,
    POSITIVE,
    QUERY,
    SCORE,
    Query,
    derived_examples,
    holds_several,
    read_queries,
)


class EmbeddingColumns(Columns):
    roles = (QUERY, POSITIVE, NEGATIVES, SCORE)
    joins_texts = False
    takes_class_names = False

    def select(self, table: Table, text: Names, label: Names) -> Examples:
        found = assign(table, self.roles, text, label)
        texts = found.under(TEXT_SETTING)
        scores = found.of(SCORE)
        is_plain = len(texts) <= 3 and not any(holds_several(table, index) for index in texts)
        if len(texts) < 2 or len(scores) > 1 or (scores and (len(texts) > 2 or not is_plain)):
            raise TfbertError(
                f"embedding needs pairs, triplets or scored pairs, and {table.source} has "
                f"{listing(table.names)}. Name a query, its match and any negatives with "
                f"{option('text')}, or two texts with a score as {option('label')}."
            )
        classes = entailment_classes(table, found, is_given=bool(label)) if scores else None
        if is_plain and classes is None:
            return examples_from(table, found, self.holds_lists)
        rows = RowFilter(table)
        queries = read_queries(rows, found)
        if classes is not None:
            queries = entailment_queries(rows, queries, classes)
        return _with_equal_negatives(rows, found, queries)

    def settled_reading(self, examples: Examples) -> dict[str, Any]:
        if examples.labels and examples.table.reading.largest_score is None:
            return {"largest_score": largest_score(examples)}
        return {}


def _with_equal_negatives(rows: RowFilter, found: Assignment, queries: list[Query]) -> Examples:
    """Give each positive an example, and each example the usual number of negatives.

    A query with more gets further examples, and one with fewer repeats its own.
    """
    counts = [len(query.negatives) for query in queries if query.negatives]
    width = median_high(counts) if counts else 0
    examples = []
    for place, query in enumerate(queries):
        # Another query's positive is the kind of negative that a batch holds anyway.
        negatives = cycle(query.negatives or queries[place - 1].positives)
        for_negatives = math.ceil(len(query.negatives) / width) if width else 0
        for positive in islice(cycle(query.positives), max(len(query.positives), for_negatives)):
            examples.append((query.row, [query.text, positive, *islice(negatives, width)]))
    return derived_examples(rows, found, examples)
