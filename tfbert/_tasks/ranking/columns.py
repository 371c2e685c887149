"""A column of queries, one of passages, and their relevance."""

from tfbert._data.columns.examples import Examples
from tfbert._data.readers.table import Table
from tfbert._tasks.columns import Names, first_of
from tfbert._tasks.regression.task import NumberColumns

_QUERIES = ("query", "question", "anchor")
_PASSAGES = ("passage", "document", "context", "answer", "text")


class RankingColumns(NumberColumns):
    def select(self, table: Table, text: Names, label: Names) -> Examples:
        label = label or first_of(table, ("label", "relevance"))
        return super().select(table, text or self.default_text(table), label)

    def default_text(self, table: Table) -> Names:
        """By their names, since a query repeats too often to look like a text."""
        names = (*first_of(table, _QUERIES), *first_of(table, _PASSAGES))
        return names if len(names) == 2 else ()
