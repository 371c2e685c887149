"""What every task provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._data.columns.examples import Examples, LabelColumn, Texts, select_examples, text_cells
from tfbert._data.readers.table import Table

Names = tuple[str, ...]  # of columns


@dataclass(frozen=True)
class Task(ABC):
    name: ClassVar[str]
    head: ClassVar[str] = "text"  # logits are for each text, each token, or each target's token
    problem_type: ClassVar[str]  # names the loss; for whole texts, as transformers does
    metrics: ClassVar[tuple[str, ...]]  # the first one is the default

    labels: tuple[str, ...]  # one for each output of the head
    numbered: bool = False  # whether files give a label as its index in `labels`
    thresholds: tuple[float, ...] = ()  # multi-label: the tuned probability for each label

    @classmethod
    @abstractmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        """Take the labels from training data. `names`, if any, name the labels 0, 1, 2 ..."""

    @classmethod
    def claims(cls, table: Table, text: Names, label: Names) -> bool:
        """Whether a table's form shows this task. Else its labels' values decide."""
        return False

    @classmethod
    def select(cls, table: Table, text: Names, label: Names) -> Examples:
        return select_examples(table, text, label, cls.holds_lists)

    @classmethod
    def text_names(cls, table: Table) -> Names:
        """A column that this task would read by its name alone."""
        return ()

    @classmethod
    def cells(cls, table: Table, columns: list[int]) -> Texts:
        return text_cells(table, columns)

    @classmethod
    def holds_lists(cls, column: LabelColumn) -> bool:
        return False

    @classmethod
    def settled_reading(cls, examples: Examples) -> dict[str, str]:
        """Reading settings that the training file decided, and that hold for later files too."""
        return {}

    @classmethod
    def input_warnings(cls, table: Table, columns: list[int]) -> list[str]:
        """Signs that the text `columns` of a table are not what the model expects."""
        return []

    @abstractmethod
    def targets(self, examples: Examples) -> np.ndarray: ...

    @abstractmethod
    def spelled(self, target: np.ndarray) -> Any:
        """One example's target, as a user would write it."""

    def counts(self, targets: np.ndarray) -> dict[str, int]:
        """The rows of each label, where there are classes."""
        return {}

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Groups that a held-out part should share in proportion."""
        return np.zeros(len(targets), int)

    def flat(self, logits: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With a row for each term of the loss."""
        return logits, targets

    @classmethod
    def as_lists(cls, logits: np.ndarray) -> list[Any]:
        """For another process, as JSON."""
        return [row.tolist() for row in logits]

    @classmethod
    def from_lists(cls, rows: list[Any]) -> np.ndarray:
        return np.array(rows, np.float32)

    @abstractmethod
    def prior(self, targets: np.ndarray) -> np.ndarray:
        """The logits that fit best if the text is ignored."""

    @abstractmethod
    def scores(self, logits: np.ndarray, targets: np.ndarray) -> dict[str, Any]: ...

    @abstractmethod
    def records(self, logits: np.ndarray, texts: Texts = ()) -> list[dict[str, Any]]: ...

    @abstractmethod
    def against_guessing(
        self, logits: np.ndarray, targets: np.ndarray, learned: np.ndarray
    ) -> str | None:
        """A warning, if ignoring the text does as well. `learned` are the training targets."""

    def _no_better(self, than: str, metric: str, ours: float, guessed: float) -> str:
        return (
            f"the model does no better than {than}: its {metric} is {ours:.4g} against "
            f"{guessed:.4g}. Check the labels, train for longer, or change --learning-rate."
        )

    @classmethod
    def _only_column(cls, examples: Examples) -> LabelColumn:
        if len(examples.labels) > 1:
            raise TfbertError(
                f"{cls.name} takes one label column, and {len(examples.labels)} are given. "
                "Choose one with --label."
            )
        return examples.labels[0]


def several_numbers(examples: Examples) -> TfbertError:
    return TfbertError(
        f"the columns {listing(column.name for column in examples.labels)} of "
        f"{examples.table.source} hold numbers, and regression predicts only one. Train a model "
        "for each, with --label and one column."
    )


def is_lower_better(metric: str) -> bool:
    return metric in ("loss", "rmse")


def is_better(metric: str, score: float, than: float) -> bool:
    """An undefined score is worse than any other."""
    sign = -1 if is_lower_better(metric) else 1
    return sign * score > sign * than or bool(np.isnan(than) and not np.isnan(score))


def describe_scores(scores: dict[str, Any]) -> str:
    return "  ".join(
        f"{name} {value:.4f}" for name, value in scores.items() if type(value) is float
    )
