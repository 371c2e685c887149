"""The task's declaration."""

from collections.abc import Mapping
from typing import Any

from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._contracts.head_match import HeadMatch, StoredHead, copied, new_head
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._contracts.task import Task
from tfbert._families.heads import QUESTION_ANSWERING
from tfbert._tasks.qa.columns import AnswerColumns
from tfbert._tasks.qa.labels import AnswerSpans
from tfbert._tasks.qa.preprocessor import QuestionPreprocessor
from tfbert._tasks.qa.recipes import AnswerRecipes
from tfbert._tasks.qa.scores import AnswerScores


class QuestionAnswering(Task):
    name = "qa"
    title = "Question answering"
    head = QUESTION_ANSWERING
    pipeline_tag = "question-answering"
    columns = AnswerColumns()
    labels_type = AnswerSpans
    scores_type = AnswerScores
    preprocessor_type = QuestionPreprocessor
    recipes_type = AnswerRecipes
    network = "tfbert._tasks.qa.head:AnswerFinder"
    predictor = "tfbert._tasks.qa.predictor:AnswerPredictor"
    serving = "tfbert._tasks.qa.serving:serve"
    reference = "tfbert._tasks.qa.reference:AnswerReference"
    smooths_labels = False
    takes_own_loss = False
    outputs_are_logits = False

    def match_head(self, stored: StoredHead) -> HeadMatch:
        if len(stored.names) == 2:
            return copied([0, 1])
        return new_head(self.labels, "It has other outputs than a start and an end.")

    def match_head_by_name(self, stored: StoredHead) -> HeadMatch:
        return self.match_head(stored)

    def preprocessor(
        self, checkpoint: Checkpoint, asked: Mapping[str, Any], pairs: bool = False
    ) -> Preprocessor:
        assert isinstance(self.labels, AnswerSpans)
        if self.labels.unanswerable:
            asked = {"allow_no_answer": True, **asked}
        return super().preprocessor(checkpoint, asked, pairs)


TASKS = (QuestionAnswering,)
