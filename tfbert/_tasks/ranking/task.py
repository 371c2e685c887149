"""The task's declaration, and what it keeps of a trained head."""

from collections.abc import Mapping
from typing import Any

from tfbert._checkpoints.inference_config import trained_task
from tfbert._contracts.head_match import MULTI_LABEL, HeadMatch, StoredHead, copied, new_head
from tfbert._contracts.task import Task
from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._tasks.ranking.columns import RankingColumns
from tfbert._tasks.ranking.labels import Relevance
from tfbert._tasks.ranking.scores import RankingScores
from tfbert._tasks.regression.recipes import NumberRecipes


class Ranking(Task):
    name = "ranking"
    head = SEQUENCE_CLASSIFICATION
    problem_type = MULTI_LABEL
    pipeline_tag = "text-ranking"
    columns = RankingColumns()
    labels_type = Relevance
    scores_type = RankingScores
    recipes_type = NumberRecipes
    network = "tfbert._tasks.ranking.head:Ranker"
    serving = "tfbert._tasks.regression.serving:serve"
    reference = "tfbert._tasks.ranking.reference:RankerReference"
    smooths_labels = False

    @classmethod
    def is_stored(cls, config: Mapping[str, Any], outputs: int) -> bool:
        return trained_task(config) == cls.name

    def match_head(self, stored: StoredHead) -> HeadMatch:
        if len(stored.names) == 1:
            return copied([0])
        return new_head(self.labels, "It has several outputs.")

    def match_head_by_name(self, stored: StoredHead) -> HeadMatch:
        return self.match_head(stored)


TASKS = (Ranking,)
