"""The task's declaration, and what it keeps of a trained head."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tfbert._contracts.columns import Columns
from tfbert._contracts.head_match import (
    MULTI_LABEL,
    REGRESSION,
    HeadMatch,
    StoredHead,
    copied,
    new_head,
    new_head_unless_asked,
    same_words,
)
from tfbert._contracts.task import Task
from tfbert._data.columns.examples import Examples
from tfbert._data.columns.roles import LABEL, TEXT, Role
from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._tasks.numbers import thousands_mark
from tfbert._tasks.regression.labels import NumberLabels
from tfbert._tasks.regression.recipes import NumberRecipes
from tfbert._tasks.regression.scores import RegressionScores

_NUMBER = replace(
    LABEL, contents=(lambda column: column.holds_labels and column.holds_amounts, *LABEL.contents)
)


class NumberColumns(Columns):
    roles: tuple[Role, ...] = (TEXT, _NUMBER)
    takes_class_names = False

    def settled_reading(self, examples: Examples) -> dict[str, str]:
        marks = {thousands_mark(column) for column in examples.labels} - {"none"}
        return {"thousands": marks.pop()} if len(marks) == 1 else {}


class Regression(Task):
    name = "regression"
    head = SEQUENCE_CLASSIFICATION
    problem_type = REGRESSION
    pipeline_tag = "text-classification"
    columns = NumberColumns()
    labels_type = NumberLabels
    scores_type = RegressionScores
    recipes_type = NumberRecipes
    network = "tfbert._tasks.regression.head:Regressor"
    serving = "tfbert._tasks.regression.serving:serve"
    reference = "tfbert._tasks.regression.reference:RegressorReference"
    smooths_labels = False

    @classmethod
    def is_stored(cls, config: Mapping[str, Any], outputs: int) -> bool:
        return outputs == 1

    def match_head(self, stored: StoredHead) -> HeadMatch:
        if len(stored.names) == 1 and stored.problem_type == MULTI_LABEL:
            return new_head_unless_asked(self.labels, "Its logit does not predict a number.")
        if len(stored.names) == 1:
            return copied([0])
        if stored.problem_type == REGRESSION:
            hint = "To keep one output, give the label column its name."
            return copied(same_words(stored, self.labels), hint)
        return new_head(self.labels, "Its logits do not predict a number.")

    def match_head_by_name(self, stored: StoredHead) -> HeadMatch:
        if len(stored.names) == 1:
            return copied([0])
        return new_head(self.labels, "It has several outputs.")


TASKS = (Regression,)
