"""The task's declaration, and what it keeps of a trained head."""

import re

from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._tasks.classification.labels import ClassLabels
from tfbert._tasks.classification.scores import ClassScores
from tfbert._tasks.head_match import (
    KEEP_ANYWAY,
    MULTI_LABEL,
    NO_NAME_MATCHES,
    REGRESSION,
    SINGLE_LABEL,
    ZERO,
    HeadMatch,
    Output,
    StoredHead,
    copied,
    match_same_labels,
    named_after_only_output,
    new_head,
    number_of,
    same_words,
)
from tfbert._tasks.label_names import key
from tfbert._tasks.task import Task

_NEGATIVE_AND_POSITIVE = (
    ("no", "yes"),
    ("n", "y"),
    ("false", "true"),
    ("negative", "positive"),
    ("neg", "pos"),
    ("irrelevant", "relevant"),
)
_NEGATION = re.compile(r"^(not|non|no)[ _-]?")


class Classification(Task):
    name = "classification"
    head = SEQUENCE_CLASSIFICATION
    problem_type = SINGLE_LABEL
    pipeline_tag = "text-classification"
    labels_type = ClassLabels
    scores_type = ClassScores
    network = "tfbert._tasks.classification.head:Classifier"
    serving = "tfbert._tasks.classification.serving:serve"
    reference = "tfbert._tasks.classification.reference:ClassifierReference"

    def match_head(self, stored: StoredHead) -> HeadMatch:
        if len(stored.names) == 1:
            return self._match_one_output(stored)
        if stored.problem_type == REGRESSION:
            return new_head(self.labels, f"Its numbers are not logits. {KEEP_ANYWAY}")
        if stored.problem_type == MULTI_LABEL:
            # Given that exactly one label is on, their probabilities are their logits' softmax.
            return copied(same_words(stored, self.labels), NO_NAME_MATCHES)
        return match_same_labels(stored, self.labels)

    def _match_one_output(self, stored: StoredHead) -> HeadMatch:
        """The output is a relevance score, a regression's number or one label's logit."""
        if len(self.labels) > 2:
            return new_head(self.labels, "One output cannot tell more than two classes apart.")
        sources = named_after_only_output(stored, self.labels)
        positive = sources.index(0) if 0 in sources else self.positive_class()
        if positive is None:
            hint = "To keep it, give both with --label-names, the negative one first."
            return new_head(self.labels, f"Neither class is plainly the positive one. {hint}")
        # A softmax over (0, x) is the sigmoid of x, so the probabilities start unchanged.
        outputs = (ZERO, Output(0)) if positive == 1 else (Output(0), ZERO)
        name = self.labels.names[positive]
        return HeadMatch(outputs, f"its one output is kept as the logit of {name!r}")

    def positive_class(self) -> int | None:
        """Return which of two classes a higher score stands for, if their names or order say."""
        names = self.labels.names
        if len(names) != 2:
            return None
        for positive in (0, 1):
            if _is_negative_and_positive(names[1 - positive], names[positive]):
                return positive
        return 1 if self.labels.numbered else None


def _is_negative_and_positive(first: str, second: str) -> bool:
    low = number_of(first)
    high = number_of(second)
    if low is not None and high is not None:
        return low <= 0 < high
    words = (str(key(first)), str(key(second)))
    return words in _NEGATIVE_AND_POSITIVE or _NEGATION.sub("", words[0]) == words[1]
