"""The task's declaration. It shares regression's name, head and PyTorch reference."""

from collections.abc import Mapping
from typing import Any

from tfbert._contracts.head_match import (
    NO_NAME_MATCHES,
    REGRESSION,
    HeadMatch,
    StoredHead,
    copied,
    match_names_alone,
    new_head,
    same_words,
)
from tfbert._contracts.label_names import number
from tfbert._data.columns.examples import Examples, LabelColumn
from tfbert._tasks.multioutput.labels import NamedNumbers
from tfbert._tasks.multioutput.scores import MultioutputScores
from tfbert._tasks.regression.task import Regression

_BOOLEANS = {-1, 0, 1}  # in multi-label files, -1 marks a label that is not known


class MultioutputRegression(Regression):
    labels_type = NamedNumbers
    scores_type = MultioutputScores
    serving = "tfbert._tasks.multioutput.serving:serve"

    @classmethod
    def claims(cls, examples: Examples, asked: str) -> bool:
        if len(examples.labels) < 2:
            return False
        if asked == "auto":
            return all(map(_holds_measurements, examples.labels))
        return asked == cls.name

    @classmethod
    def is_stored(cls, config: Mapping[str, Any], outputs: int) -> bool:
        return config.get("problem_type") == REGRESSION and outputs > 1

    def match_head(self, stored: StoredHead) -> HeadMatch:
        if len(stored.names) == 1:
            return new_head(self.labels, "It has one output.")
        if stored.problem_type != REGRESSION:
            return new_head(self.labels, "Its logits do not predict numbers.")
        return copied(same_words(stored, self.labels), NO_NAME_MATCHES)

    def match_head_by_name(self, stored: StoredHead) -> HeadMatch:
        return match_names_alone(stored, self.labels)


def _holds_measurements(column: LabelColumn) -> bool:
    numbers = {number(value) for value in column.values}
    return None not in numbers and len(numbers) > 2 and not numbers <= _BOOLEANS


TASKS = (MultioutputRegression,)
