"""The task's declaration, and what it keeps of a trained head."""

from collections.abc import Mapping
from typing import Any

from tfbert._contracts.columns import Columns
from tfbert._contracts.head_match import (
    MULTI_LABEL,
    NO_NAME_MATCHES,
    REGRESSION,
    HeadMatch,
    KeptOutput,
    StoredHead,
    copied,
    match_same_labels,
    named_after_only_output,
    new_head_unless_asked,
    number_of,
    same_words,
)
from tfbert._contracts.task import Task
from tfbert._data.columns.examples import LabelColumn
from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._tasks.multi_hot import holds_booleans
from tfbert._tasks.multilabel.labels import LabelSets
from tfbert._tasks.multilabel.recipes import MultilabelRecipes
from tfbert._tasks.multilabel.scores import MultilabelScores


class MultilabelColumns(Columns):
    def holds_lists(self, column: LabelColumn) -> bool:
        return not holds_booleans(column)


class Multilabel(Task):
    name = "multilabel"
    head = SEQUENCE_CLASSIFICATION
    problem_type = MULTI_LABEL
    pipeline_tag = "text-classification"
    columns = MultilabelColumns()
    labels_type = LabelSets
    scores_type = MultilabelScores
    recipes_type = MultilabelRecipes
    network = "tfbert._tasks.multilabel.head:MultilabelClassifier"
    serving = "tfbert._tasks.multilabel.serving:serve"
    reference = "tfbert._tasks.multilabel.reference:MultilabelReference"

    @classmethod
    def is_stored(cls, config: Mapping[str, Any], outputs: int) -> bool:
        return config.get("problem_type") == MULTI_LABEL

    def match_head(self, stored: StoredHead) -> HeadMatch:
        if len(stored.names) == 1:
            return self._match_one_output(stored)
        if stored.problem_type == REGRESSION:
            return new_head_unless_asked(self.labels, "Its numbers are not logits.")
        if stored.problem_type == MULTI_LABEL:
            return match_same_labels(stored, self.labels)
        return self._match_classes(stored)

    def _match_one_output(self, stored: StoredHead) -> HeadMatch:
        """The output is a relevance score, a regression's number or one label's logit."""
        sources = named_after_only_output(stored, self.labels)
        is_named_label = stored.problem_type == MULTI_LABEL and number_of(stored.names[0]) is None
        is_other_label = is_named_label and 0 not in sources
        if len(self.labels) == 1 and not is_other_label:
            return copied([0])
        return copied(sources, NO_NAME_MATCHES)

    def _match_classes(self, stored: StoredHead) -> HeadMatch:
        if len(stored.names) == 2 and len(self.labels) == 1:
            [positive] = same_words(stored, self.labels)
            if positive is None and [number_of(name) for name in stored.names] == [0, 1]:
                positive = 1
            if positive is not None:
                ours = self.labels.names[0]
                note = f"its log-odds of {stored.names[positive]!r} are kept for {ours!r}"
                return HeadMatch((KeptOutput(positive, minus=1 - positive),), note)
        reason = "A class's logit only ranks it against the others, and cannot switch a label on."
        return new_head_unless_asked(self.labels, reason)


TASKS = (Multilabel,)
