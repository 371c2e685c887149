"""The task's declaration, and what it keeps of a trained head."""

import numpy as np

from tfbert._base.options import option
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._contracts.head_match import (
    MULTI_LABEL,
    NO_NAME_MATCHES,
    REGRESSION,
    SINGLE_LABEL,
    ZERO,
    HeadMatch,
    KeptOutput,
    StoredHead,
    copied,
    match_same_labels,
    named_after_only_output,
    new_head,
    new_head_unless_asked,
    same_words,
)
from tfbert._contracts.task import Task
from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._tasks.classification.labels import ClassLabels
from tfbert._tasks.classification.recipes import ClassRecipes
from tfbert._tasks.classification.scores import ClassScores


class Classification(Task):
    name = "classification"
    head = SEQUENCE_CLASSIFICATION
    problem_type = SINGLE_LABEL
    pipeline_tag = "text-classification"
    labels_type = ClassLabels
    scores_type = ClassScores
    recipes_type = ClassRecipes
    network = "tfbert._tasks.classification.head:Classifier"
    serving = "tfbert._tasks.classification.serving:serve"
    reference = "tfbert._tasks.classification.reference:ClassifierReference"

    def match_head(self, stored: StoredHead) -> HeadMatch:
        if len(stored.names) == 1:
            return self._match_one_output(stored)
        if stored.problem_type == REGRESSION:
            return new_head_unless_asked(self.labels, "Its numbers are not logits.")
        if stored.problem_type == MULTI_LABEL:
            # Given that exactly one label is on, their probabilities are their logits' softmax.
            return copied(same_words(stored, self.labels), NO_NAME_MATCHES)
        return match_same_labels(stored, self.labels)

    @property
    def can_rank(self) -> bool:
        return self.labels_whole_texts and self.labels.positive_class() is not None

    def relevance(self, outputs: np.ndarray, checkpoint: Checkpoint) -> np.ndarray:
        positive = self.labels.positive_class()
        assert positive is not None
        return outputs[:, positive] - outputs[:, 1 - positive]

    def _match_one_output(self, stored: StoredHead) -> HeadMatch:
        """The output is a relevance score, a regression's number or one label's logit."""
        if len(self.labels) > 2:
            return new_head(self.labels, "One output cannot tell more than two classes apart.")
        sources = named_after_only_output(stored, self.labels)
        positive = sources.index(0) if 0 in sources else self.labels.positive_class()
        if positive is None:
            hint = f"To keep it, give both with {option('label_names')}, the negative one first."
            return new_head(self.labels, f"Neither class is plainly the positive one. {hint}")
        # A softmax over (0, x) is the sigmoid of x, so the probabilities start unchanged.
        outputs = (ZERO, KeptOutput(0)) if positive == 1 else (KeptOutput(0), ZERO)
        name = self.labels.names[positive]
        return HeadMatch(outputs, f"its one output is kept as the logit of {name!r}")


TASKS = (Classification,)
