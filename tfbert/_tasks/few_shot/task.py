"""The task's declarations. The labels and scores are those of the plain tasks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tfbert._base.console import warn
from tfbert._base.options import option
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._checkpoints.inference_config import trained_task
from tfbert._contracts.head_match import LinearHead
from tfbert._contracts.task import Task
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._families.embedder import UnitLength
from tfbert._families.heads import EMBEDDING
from tfbert._tasks.classification.task import Classification
from tfbert._tasks.embedding.preprocessor import PromptPreprocessor
from tfbert._tasks.few_shot.logistic import fit_added_classes, fit_classes, fit_multi_hot
from tfbert._tasks.multilabel.task import Multilabel


class FewShot(Task):
    head = EMBEDDING
    preprocessor_type = PromptPreprocessor
    keeps_pooler = True
    is_few_shot = True
    least_steps = 40

    @classmethod
    def is_stored(cls, config: Mapping[str, Any], outputs: int) -> bool:
        return outputs > 0 and trained_task(config) == cls.name

    @classmethod
    def adapted(cls, checkpoint: Checkpoint, pooling: str | None) -> Checkpoint:
        if not checkpoint.is_embedder:
            warn(
                f"{checkpoint.source} is no embedder, so its vectors will tell the labels apart "
                f"poorly. Try {option('model')} sentence-transformers/all-MiniLM-L6-v2."
            )
        checkpoint = checkpoint.as_embedder(pooling)
        embedder = checkpoint.architecture.embedder
        assert embedder
        layers = embedder.layers
        if layers[-1:] != (UnitLength(),):  # the regression's penalty suits that scale
            layers += (UnitLength(),)
        return checkpoint.with_embedder(replace(embedder, layers=layers, kept_width=None))


class FewShotClassification(FewShot, Classification):
    network = "tfbert._tasks.few_shot.head:FewShotClassifier"
    reference = "tfbert._tasks.few_shot.reference:ClassesReference"

    def fit_head(
        self, vectors: np.ndarray, train: TokenizedSplit, start: LinearHead, is_new: np.ndarray
    ) -> LinearHead:
        if is_new.all():
            return fit_classes(vectors, train.targets, len(self.labels), train.weights)
        return fit_added_classes(vectors, train.targets, train.weights, start, is_new)


class FewShotMultilabel(FewShot, Multilabel):
    network = "tfbert._tasks.few_shot.head:FewShotTagger"
    reference = "tfbert._tasks.few_shot.reference:MultiHotReference"

    def fit_head(
        self, vectors: np.ndarray, train: TokenizedSplit, start: LinearHead, is_new: np.ndarray
    ) -> LinearHead:
        return start.with_rows(
            is_new, fit_multi_hot(vectors, train.targets[:, is_new], train.weights)
        )


TASKS = (FewShotMultilabel, FewShotClassification)
