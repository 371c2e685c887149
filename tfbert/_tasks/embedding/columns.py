"""Two or three columns of texts, and for pairs perhaps one of scores."""

from tfbert._base.errors import TfbertError, listing
from tfbert._data.columns.examples import Examples, select_examples
from tfbert._data.columns.numeric import holds_numbers
from tfbert._data.columns.profiles import candidates
from tfbert._data.readers.table import Table
from tfbert._tasks.columns import Columns, Names

_USUAL_TEXTS = (
    ("anchor", "positive", "negative"),
    ("query", "positive", "negative"),
    ("anchor", "positive"),
    ("query", "positive"),
    ("query", "passage"),
    ("query", "document"),
    ("question", "context"),
    ("question", "answer"),
    ("sentence1", "sentence2"),
)
_USUAL_SCORES = ("score", "similarity", "relevance", "label")


class EmbeddingColumns(Columns):
    joins_texts = False
    takes_class_names = False

    def select(self, table: Table, text: Names, label: Names) -> Examples:
        text = text or _texts(table, label)
        if len(text) == 2:
            label = label or _scores(table, text)
        if len(text) not in (2, 3) or len(label) > 1 or (label and len(text) == 3):
            raise TfbertError(
                f"embedding needs pairs, triplets or scored pairs, and {table.source} has "
                f"{listing(table.names)}. Name two or three columns with --text, or two with a "
                "score as --label."
            )
        return select_examples(table, text, label or None, self.holds_lists)


def _texts(table: Table, label: Names) -> Names:
    names = {name.casefold() for name in table.names}
    for usual in _USUAL_TEXTS:
        if names.issuperset(usual):
            return usual
    taken = [table.require(name, "--label") for name in label]
    free = [column for column in candidates(table, taken) if not column.is_list]
    worded = [column for column in free if not holds_numbers(table, column.index)]
    if len(worded) > 2:
        worded = [column for column in worded if column.is_prose]
    return tuple(table.name_of(column.index) for column in worded)


def _scores(table: Table, text: Names) -> Names:
    taken = [table.require(name, "--text") for name in text]
    others = [index for index in range(len(table.names)) if index not in taken]
    named = [index for index in others if table.names[index].casefold() in _USUAL_SCORES]
    if len(named) > 1:
        raise TfbertError(
            f"{table.source} has several columns that could be the score: "
            f"{listing(map(table.name_of, named))}. Choose with --label."
        )
    if not named and len(others) == 1 and holds_numbers(table, others[0]):
        named = [column.index for column in candidates(table, taken)]
    return tuple(map(table.name_of, named))
