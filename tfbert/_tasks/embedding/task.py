"""The task's declarations: for texts that belong together, and for scored pairs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._contracts.task import Task
from tfbert._data.columns.examples import Examples
from tfbert._families.heads import EMBEDDING
from tfbert._tasks.embedding.columns import EmbeddingColumns
from tfbert._tasks.embedding.labels import MatchingTexts, ScoredPairs
from tfbert._tasks.embedding.preprocessor import PairPreprocessor, QueryPreprocessor
from tfbert._tasks.embedding.recipes import EmbeddingRecipes
from tfbert._tasks.embedding.scores import CosineScores, SearchScores
from tfbert._tasks.similarity import similarities


class _EmbeddingTask(Task):
    name = "embedding"
    head = EMBEDDING
    pipeline_tag = "sentence-similarity"
    columns = EmbeddingColumns()
    recipes_type = EmbeddingRecipes
    serving = "tfbert._tasks.embedding.serving:serve"
    loss_is_a_sum = False
    smooths_labels = False
    takes_own_loss = False
    keeps_pooler = True
    gives_vectors = True
    can_rank = True

    @classmethod
    def adapted(cls, checkpoint: Checkpoint, pooling: str | None) -> Checkpoint:
        return checkpoint.as_embedder(pooling)

    def for_data(self, examples: Examples) -> Task:
        return (ScoredEmbedding if examples.labels else Embedding).with_names()

    def relevance(self, outputs: np.ndarray, checkpoint: Checkpoint) -> np.ndarray:
        assert checkpoint.sentence
        return similarities(outputs[:, 0], outputs[:, 1], checkpoint.sentence.similarity)


class Embedding(_EmbeddingTask):
    labels_type = MatchingTexts
    scores_type = SearchScores
    preprocessor_type = QueryPreprocessor
    network = "tfbert._tasks.embedding.head:MatchingEmbedder"
    reference = "tfbert._tasks.embedding.reference:MatchingReference"


class ScoredEmbedding(_EmbeddingTask):
    labels_type = ScoredPairs
    scores_type = CosineScores
    preprocessor_type = PairPreprocessor
    network = "tfbert._tasks.embedding.head:CosineEmbedder"
    reference = "tfbert._tasks.embedding.reference:CosineReference"

    @classmethod
    def claims(cls, examples: Examples, asked: str) -> bool:
        return asked == cls.name and bool(examples.labels)

    @classmethod
    def is_stored(cls, config: Mapping[str, Any], outputs: int) -> bool:
        """A trained embedder is the same model, whichever loss it had."""
        return False


TASKS = (ScoredEmbedding, Embedding)
