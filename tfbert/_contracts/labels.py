"""A model's labels: from examples to targets, and from the model's outputs to records."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from tfbert._base.console import silenced
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.label_names import by_name, distinct, key, locate
from tfbert._data.columns.examples import Examples, LabelColumn, Texts

Record = dict[str, Any]


class Choices(NamedTuple):
    """One example's decisions: its class, each label's presence, or each word's tag."""

    probabilities: np.ndarray  # [decisions, options]
    options: Sequence[str]  # as a reason names them
    subjects: Sequence[str]  # what each decision is about, or "" for the whole text


@dataclass(frozen=True)
class Labels(ABC):
    record_fields: ClassVar[tuple[str, ...]]  # every key that `records` may give
    has_one_right_target: ClassVar[bool] = True  # for each text
    has_probabilities: ClassVar[bool] = False  # whether `scores_of` gives those, for whole texts
    are_exclusive: ClassVar[bool] = False  # whether an example has exactly one of them
    makes_choices: ClassVar[bool] = False  # whether it has `predicted` and `choices`
    has_evidence: ClassVar[bool] = False
    groups_are: ClassVar[str] = "queries"  # what `groups` numbers

    names: tuple[str, ...]  # one for each output of the head
    numbered: bool = False  # whether files give a label as its index in `names`
    thresholds: tuple[float, ...] = ()  # if tuned, the probability above which each label is on
    activation: str = "linear"  # or "sigmoid", which some cross-encoders apply to their one logit
    min_confidence: float | None = None  # below which a classifier gives no label

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    @abstractmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        """Take the labels from training data. `names`, if any, name the labels 0, 1, 2 ..."""

    @abstractmethod
    def targets(self, examples: Examples) -> np.ndarray:
        """Return what the model should give for each example, as the scores take it."""

    @abstractmethod
    def spelled(self, target: Any) -> Any:
        """Return one example's target as a user would write it."""

    @abstractmethod
    def prior(self, targets: np.ndarray) -> np.ndarray:
        """Return the logits that fit best if the text is ignored."""

    @abstractmethod
    def records(self, outputs: np.ndarray, texts: Texts = ()) -> list[Record]:
        """Return what `predict` gives for each of the model's outputs."""

    def activated(self, logits: np.ndarray) -> np.ndarray:
        if self.activation == "linear":
            return logits
        from scipy.special import expit

        return expit(logits.astype(np.float64))

    def scores_of(self, logits: np.ndarray) -> np.ndarray:
        """Return a score for each label, from the logits of whole texts."""
        return logits

    def predicted(self, outputs: np.ndarray) -> np.ndarray:
        """Return the model's decisions in the form of `targets`."""
        raise NotImplementedError

    def choices(self, output: np.ndarray, cell: Any) -> Choices:
        """Return one example's. Its target has the number of an option for each decision."""
        raise NotImplementedError

    def evidence(self, outputs: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """Return how strongly each row of outputs speaks for the decision of the one `decided`."""
        raise NotImplementedError

    def lacking(self, examples: Examples) -> tuple[str, ...]:
        """Return the examples' labels that are not among these, unless none of them is."""
        return ()

    def _lacking_among(self, found: Sequence[str]) -> tuple[str, ...]:
        with silenced():  # `targets` says how numbers are read
            outputs = locate(self.names, self.numbered, list(found))
            lacking = distinct(name for name, at in zip(found, outputs, strict=True) if at is None)
        # As many numbers as there are outputs may just be counted from 1.
        may_be_shifted = len(found) == len(self) and all(map(str.isdecimal, found))
        return () if set(outputs) == {None} or may_be_shifted else lacking

    def positive_class(self) -> int | None:
        """Return which of two classes a higher score stands for, if their names or order say."""
        return None

    def describe(self) -> str:
        """Return what follows the task's name on the console, if anything."""
        return f"{len(self)} labels ({listing(self.names, most=6)})"

    def canonical(self, target: Any) -> Any:
        """Return a target in a form that does not depend on the order of the head's outputs."""
        return self.spelled(target)

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names of the label columns, where a file has a column for each label."""
        return ()

    def columns_in_order(self, examples: Examples) -> list[LabelColumn]:
        """Return a label column for each of the head's outputs, in a file that has one each."""
        columns = list(examples.labels)
        names = [column.name for column in columns]
        outputs = by_name(self.names, names)
        if len(columns) == len(self):
            if set(outputs) == set(range(len(columns))):
                return [columns[outputs.index(output)] for output in range(len(self))]
            if self.numbered or len(columns) == 1:
                return columns
        raise TfbertError(
            f"the label columns of {examples.table.source} are {listing(names)}, but the model's "
            f"labels are {listing(self.names)}. Give a column of each name."
        )

    def counts(self, targets: np.ndarray) -> dict[str, int]:
        """Return how often each label occurs, where there are classes."""
        return {}

    def count_total(self, targets: np.ndarray) -> int:
        """Return how many things `counts` counts among: rows, or words."""
        return len(targets)

    def summary(self, targets: np.ndarray) -> dict[str, Any]:
        """Return the entries of a preview that describe the targets."""
        return {"labels": self.counts(targets)}

    def balanced_weights(self, targets: np.ndarray) -> np.ndarray:
        """Return a loss weight for each label, as scikit-learn's "balanced" does."""
        counts = np.array(list(self.counts(targets).values()))
        total = counts.sum()
        varies = (counts > 0) & (counts < total)
        weights = np.ones(len(counts), np.float32)
        weights[varies] = total / (varies.sum() * counts[varies])
        return weights

    def warnings(self, targets: np.ndarray) -> list[str]:
        """Return signs that another task suits these targets better."""
        return []

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Return groups of examples that a held-out split should share in proportion."""
        return np.zeros(len(targets), int)

    def groups(self, targets: np.ndarray) -> np.ndarray | None:
        """Return a number for each example, if those that share one must stay together."""
        return None

    def loss_rows(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits and the targets with a row for each term of the loss."""
        return outputs, targets

    def to_json(self, outputs: np.ndarray) -> list[Any]:
        """Return outputs in a form that can be sent to another process."""
        return [row.tolist() for row in outputs]

    def from_json(self, rows: list[Any]) -> np.ndarray:
        return np.array(rows, np.float32)

    def comparable(self, outputs: np.ndarray) -> list[Any]:
        """Return outputs as parity's reference gives them."""
        return [row.tolist() for row in outputs]

    def spellings(self, examples: Examples) -> set[str]:
        """Return the distinct labels in the first label column, as they are written."""
        return set(map(str, examples.labels[0].values))

    def fits(self, examples: Examples) -> bool:
        """Return whether new data has this model's kind of labels, whatever it suggests alone."""
        found = self.spellings(examples)
        return None not in by_name(self.names, found) or self.are_own_numbers(found)

    def are_own_numbers(self, found: set[str]) -> bool:
        """With fewer numbers than the model has labels, 1 may stand for something else."""
        return self.numbered and set(map(key, found)) == set(range(len(self)))


def refuse_label_names(names: tuple[str, ...], task: str) -> None:
    if names:
        raise TfbertError(
            f"{task} has no labels to name. Remove label_names, or set {option('task')}."
        )


class Unlabelled(Labels):
    """For a task whose head has no output for each label."""

    has_one_right_target = False

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        refuse_label_names(names, "this task")
        return cls(())

    def spelled(self, target: Any) -> Any:
        return None

    def describe(self) -> str:
        return ""

    def prior(self, targets: np.ndarray) -> np.ndarray:
        raise TfbertError("this task has no labels with base rates. Remove prior_bias.")

    def fits(self, examples: Examples) -> bool:
        return False
