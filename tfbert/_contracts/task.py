"""What a task declares. Shared code asks a task, and never tests its name."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._contracts.columns import Columns
from tfbert._contracts.head_match import (
    HeadMatch,
    LinearHead,
    StoredHead,
    match_names_alone,
    new_head,
)
from tfbert._contracts.labels import Labels
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._contracts.recipes import Recipes
from tfbert._contracts.scores import Scores
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.columns.examples import Examples
from tfbert._families.heads import SEQUENCE_CLASSIFICATION, TOKEN_CLASSIFICATION, HeadClass


@dataclass(frozen=True)
class Task:
    """A subclass names the parts in its folder. An instance adds one model's labels."""

    name: ClassVar[str]  # as --task and metrics.json give it
    head: ClassVar[HeadClass]
    problem_type: ClassVar[str | None] = None  # transformers' name for the loss, in config.json
    pipeline_tag: ClassVar[str]  # on the Hugging Face hub
    columns: ClassVar[Columns] = Columns()
    labels_type: ClassVar[type[Labels]]
    scores_type: ClassVar[type[Scores]]
    preprocessor_type: ClassVar[type[Preprocessor]] = Preprocessor

    recipes_type: ClassVar[type[Recipes]]

    # These load a framework, so they are named as "module:attribute" and imported when needed.
    network: ClassVar[str]  # a Network, in Keras
    predictor: ClassVar[str] = "tfbert._engine.prediction.predictor:Predictor"
    serving: ClassVar[str]  # the SavedModel's outputs, in TensorFlow
    reference: ClassVar[str]  # parity's other side, in PyTorch

    # If not, the examples of a step depend on each other, and a split step takes two passes.
    loss_is_a_sum: ClassVar[bool] = True
    smooths_labels: ClassVar[bool] = True  # whether its targets are classes or multi-hot rows
    # If not, training holds only the embeddings of the tokens in its data.
    reads_whole_vocabulary: ClassVar[bool] = False
    outputs_are_logits: ClassVar[bool] = True  # if not, its predictor decodes them
    takes_own_loss: ClassVar[bool] = True  # whether it takes a user's loss, and sample weights
    keeps_pooler: ClassVar[bool] = False  # whether a pooler that it does not use is saved too
    gives_vectors: ClassVar[bool] = False  # whether its output is each text's embedding
    is_few_shot: ClassVar[bool] = False  # if so, `fit_head` gives new labels their first weights
    least_steps: ClassVar[int] = 0  # unless max_steps is given

    labels: Labels

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...] = ()) -> Self:
        """Take the labels from training data. `names`, if any, name the labels 0, 1, 2 ..."""
        return cls(cls.labels_type.learn(examples, names))

    @classmethod
    def with_names(
        cls, names: tuple[str, ...] = (), numbered: bool = False, thresholds: tuple[float, ...] = ()
    ) -> Self:
        return cls(cls.labels_type(names, numbered, thresholds))

    @classmethod
    def claims(cls, examples: Examples, asked: str) -> bool:
        """Return whether these labels are surely this task's. `asked` is the `task` setting."""
        return False

    @classmethod
    def is_stored(cls, config: Mapping[str, Any], outputs: int) -> bool:
        """Return whether a trained head of this task's class was trained for this task."""
        return True

    @classmethod
    def adapted(cls, checkpoint: Checkpoint, pooling: str | None) -> Checkpoint:
        """Return the checkpoint as this task trains it."""
        if pooling:
            raise TfbertError(
                f"pooling is for {option('task', 'embedding')} and {option('few_shot', True)}. "
                "Remove it."
            )
        if cls.head == SEQUENCE_CLASSIFICATION and checkpoint.is_cross_encoder:
            return checkpoint.as_cross_encoder()
        return checkpoint

    def for_data(self, examples: Examples) -> "Task":
        """Return the task by which a trained model is scored on `examples`."""
        return self

    def match_head(self, stored: StoredHead) -> HeadMatch:
        """Return the outputs of a trained head, of this task's class, whose meaning holds."""
        return new_head(self.labels, "")

    def match_head_by_name(self, stored: StoredHead) -> HeadMatch:
        """Match names whatever they mean. Paused runs rely on exactly this rule."""
        return match_names_alone(stored, self.labels)

    def fit_head(
        self, vectors: np.ndarray, train: TokenizedSplit, start: LinearHead, is_new: np.ndarray
    ) -> LinearHead:
        """Return `start`, with the rows of new labels fitted to each training text's vector."""
        raise NotImplementedError

    def vocabulary_logit_rows(self, tokens: int, examples: int) -> int:
        """Return at how many of a step's input tokens the head scores the whole vocabulary."""
        return 0

    @property
    def can_rank(self) -> bool:
        """Whether it gives a query and a document one score."""
        return self.labels_whole_texts and len(self.labels) == 1

    def relevance(self, outputs: np.ndarray, checkpoint: Checkpoint) -> np.ndarray:
        """Return that score from the outputs for each pair. Only for `can_rank`."""
        return outputs[:, 0]

    @property
    def title(self) -> str:
        return self.name.capitalize()

    @property
    def labels_whole_texts(self) -> bool:
        """Whether it has transformers' head for sequence classification."""
        return self.head == SEQUENCE_CLASSIFICATION

    @property
    def is_labeller(self) -> bool:
        """Whether it is a plain encoder whose logits label texts or words."""
        return self.head in (SEQUENCE_CLASSIFICATION, TOKEN_CLASSIFICATION)

    @property
    def scores(self) -> Scores:
        return self.scores_type(self.labels)

    def with_labels(self, **changes: Any) -> Self:
        return replace(self, labels=replace(self.labels, **changes))

    def preprocessor(
        self, checkpoint: Checkpoint, asked: Mapping[str, Any], pairs: bool = False
    ) -> Preprocessor:
        checkpoint.require_head(self.head, self.name)
        checkpoint = replace(checkpoint, architecture=checkpoint.architecture.under(self.head))
        return self.preprocessor_type.choose(checkpoint, self.name, asked, pairs)
