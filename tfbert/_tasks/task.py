"""What a task declares. Shared code asks a task, and never tests its name."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from tfbert._base.errors import TfbertError
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._data.columns.examples import Examples
from tfbert._families.heads import HeadClass
from tfbert._tasks.columns import Columns
from tfbert._tasks.head_match import HeadMatch, StoredHead, match_names_alone
from tfbert._tasks.labels import Labels
from tfbert._tasks.preprocessor import Preprocessor
from tfbert._tasks.scores import Scores


@dataclass(frozen=True)
class Task(ABC):
    """A subclass names the parts in its folder. An instance adds one model's labels."""

    name: ClassVar[str]  # as --task and metrics.json give it
    head: ClassVar[HeadClass]
    problem_type: ClassVar[str | None] = None  # transformers' name for the loss, in config.json
    pipeline_tag: ClassVar[str]  # on the Hugging Face hub
    pipeline_arguments: ClassVar[tuple[str, ...]] = ()  # with which its pipeline shows all results

    columns: ClassVar[Columns] = Columns()
    labels_type: ClassVar[type[Labels]]
    scores_type: ClassVar[type[Scores]]
    preprocessor_type: ClassVar[type[Preprocessor]] = Preprocessor

    # These load a framework, so they are named as "module:attribute" and imported when needed.
    network: ClassVar[str]  # a Network, in Keras
    serving: ClassVar[str]  # the SavedModel's outputs, in TensorFlow
    reference: ClassVar[str]  # parity's other side, in PyTorch

    # If not, the examples of a step depend on each other, and a split step takes two passes.
    loss_is_a_sum: ClassVar[bool] = True
    smooths_labels: ClassVar[bool] = True  # whether its targets are classes or flags
    # If not, training holds only the embeddings of the tokens in its data.
    reads_whole_vocabulary: ClassVar[bool] = False
    outputs_are_logits: ClassVar[bool] = True  # if not, its predictor decodes them
    takes_own_loss: ClassVar[bool] = True  # whether it takes a user's loss, and sample weights
    keeps_pooler: ClassVar[bool] = False  # whether a pooler that it does not use is saved too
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
            raise TfbertError("pooling is for --task embedding and --few-shot. Remove it.")
        return checkpoint

    def for_data(self, examples: Examples) -> "Task":
        """Return the task by which a trained model is scored on `examples`."""
        return self

    @abstractmethod
    def match_head(self, stored: StoredHead) -> HeadMatch:
        """Return the outputs of a trained head, of this task's class, whose meaning holds."""

    def match_head_by_name(self, stored: StoredHead) -> HeadMatch:
        """Match names whatever they mean. Paused runs rely on exactly this rule."""
        return match_names_alone(stored, self.labels)

    @property
    def title(self) -> str:
        return self.name.capitalize()

    @property
    def scores(self) -> Scores:
        return self.scores_type(self.labels)

    def with_labels(self, **changes: Any) -> Self:
        return replace(self, labels=replace(self.labels, **changes))

    def preprocessor(
        self, checkpoint: Checkpoint, asked: Mapping[str, Any], pairs: bool = False
    ) -> Preprocessor:
        """`asked` has the PREPROCESSING settings, with None for those left to tfbert."""
        checkpoint.require_head(self.head, self.name)
        return self.preprocessor_type.choose(checkpoint, self.name, asked, pairs)
