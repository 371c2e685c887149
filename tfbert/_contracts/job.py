"""A checked training job: the model, its tokenized data and the plan of its steps."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._checkpoints.inference_config import InferenceConfig
from tfbert._contracts.model_spec import ModelSpec
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._contracts.task import Task
from tfbert._contracts.user_code import UserCode
from tfbert._data.batching.packing import ceiling_divide
from tfbert._data.batching.plan import make_plan
from tfbert._data.batching.plan_base import Plan
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.columns.examples import Texts
from tfbert._settings.shared import READING, Settings

_IDS_AT_ONCE = 1 << 22  # indexing copies its indices, at eight bytes each


@dataclass(frozen=True)
class TeacherResults:
    parameters: int
    scores: dict[str, Any] | None  # on the eval set
    texts_per_second: float | None
    timed: Texts  # the sample for that speed
    digest: str  # of its config, and of the labels that were given
    weights_digest: str


@dataclass(frozen=True)
class Job:
    config: Settings  # with every choice made, but for those that depend on the device
    spec: ModelSpec
    preprocessor: Preprocessor
    train: TokenizedSplit
    eval: TokenizedSplit | None
    columns: int  # in the training file
    class_weights: np.ndarray | None
    skipped_rows: dict[str, int]  # of the training file, by why
    file_rows: np.ndarray  # of each usable example in the training file, held out or not
    code: UserCode = field(default_factory=UserCode)
    teacher: TeacherResults | None = None
    other_eval_task: Task | None = None  # as when triplets train, and scored pairs are scored
    negatives: dict[str, list[str]] | None = None  # that were mined, by query
    score_on_corpus: Callable[[Path], dict[str, Any]] | None = None  # takes the saved model

    @property
    def scored_task(self) -> Task:
        return self.other_eval_task or self.spec.task

    @cached_property
    def plan(self) -> Plan:
        config = self.config
        sizes = self.train.sizes(config.length_multiple)
        batch_size = min(config.batch_size, len(self.train))
        epochs = config.epochs
        if config.max_steps:
            epochs = ceiling_divide(config.max_steps, ceiling_divide(len(self.train), batch_size))
        max_length = self.preprocessor.max_length
        return make_plan(config.batching, sizes, batch_size, max_length, config.seed, epochs)

    @cached_property
    def split_plan(self) -> Callable[[int], Plan]:
        """The plan, with each step in so many micro-batches."""
        return cache(self.plan.split)

    @property
    def steps(self) -> int:
        whole_epochs = self.config.epochs * self.plan.steps_per_epoch
        return self.config.max_steps or max(whole_epochs, self.spec.task.least_steps)

    @cached_property
    def used_ids(self) -> np.ndarray:
        """The tokens whose embeddings training needs, in rising order."""
        vocab_size = self.spec.architecture.embeddings.vocab_size
        if self.spec.task.reads_whole_vocabulary:
            return np.arange(vocab_size)
        is_used = np.zeros(vocab_size, bool)
        is_used[0] = True  # batches are padded with it
        decoder = self.spec.architecture.decoder
        if decoder:
            is_used[decoder.start_id] = True
        for split in filter(None, (self.train, self.eval)):
            for start in range(0, len(split.tokens.ids), _IDS_AT_ONCE):
                is_used[split.tokens.ids[start : start + _IDS_AT_ONCE]] = True
        return np.flatnonzero(is_used)

    def trains(self, weight: str) -> bool:
        """Return whether one of the model's weights, by our name for it, learns."""
        config = self.config
        stage = weight.partition(".")[0]
        if stage == "embeddings":
            return not (config.freeze_embeddings or config.freeze_layers or config.lora_rank)
        if stage.startswith("block_") and int(stage.removeprefix("block_")) < config.freeze_layers:
            return False
        is_added_head = stage == "head" and bool(self.spec.head_rows)
        return is_added_head or not config.lora_rank or ".lora." in weight

    @property
    def inference_config(self) -> InferenceConfig:
        config = self.config
        return InferenceConfig(
            task=self.spec.task.name,
            text=list(config.text),
            label=list(config.label),
            columns=self.columns,
            numbered_labels=self.spec.task.labels.numbered,
            reading={name: getattr(config, name) for name in READING if name != "download"},
        )
