"""One number for each example."""

import warnings
from typing import Any, Self

import numpy as np

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, listing
from tfbert._data.columns.examples import Examples, Texts
from tfbert._tasks.base import Task, several_numbers
from tfbert._tasks.numbers import read_numbers, thousands_mark

_STRATA = 10
_LARGEST = 1e15  # its square, summed over a batch, must fit in float32


class Regression(Task):
    name = "regression"
    problem_type = "regression"
    metrics = ("pearson", "spearman", "rmse")

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        if names:
            raise TfbertError(
                "regression has no labels to name. Remove label_names, or set --task."
            )
        if len(examples.labels) > 1:
            raise several_numbers(examples)
        task = cls((cls._only_column(examples).name,))
        if not (targets := task.targets(examples)).any():
            warn(f"column {task.labels[0]!r} of {examples.table.source} is all zeros.")
        elif np.ptp(targets) == 0:
            raise TfbertError(
                f"column {task.labels[0]!r} of {examples.table.source} holds one value only, "
                f"{targets[0, 0]:g}. Choose another with --label."
            )
        return task

    @classmethod
    def settled_reading(cls, examples: Examples) -> dict[str, str]:
        mark = thousands_mark(examples.labels[0])
        return {} if mark == "none" else {"thousands": mark}

    def targets(self, examples: Examples) -> np.ndarray:
        column = self._only_column(examples)
        values = read_numbers(column)
        for code, value in enumerate(values):
            if value is None or abs(value) > _LARGEST:
                raise examples.error(
                    column,
                    code,
                    f"the label {listing([column.values[code]])!r} is not a number that regression "
                    "can use beside the others. Correct it, or use --task classification.",
                )
        return np.array(values, np.float32)[column.codes, None]

    def spelled(self, target: np.ndarray) -> float:
        return float(str(target[0]))  # 3.8, and not float32's 3.799999952

    def strata(self, targets: np.ndarray) -> np.ndarray:
        count = min(_STRATA, 1 + len(targets) // 10)
        return np.searchsorted(np.quantile(targets, np.arange(1, count) / count), targets[:, 0])

    def prior(self, targets: np.ndarray) -> np.ndarray:
        return targets.mean(axis=0, dtype=np.float64)

    def scores(self, logits: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        from scipy import stats
        from sklearn.metrics import root_mean_squared_error

        pair = targets[:, 0].astype(np.float64), logits[:, 0].astype(np.float64)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a constant side has no correlation, and gives NaN
            return {
                "pearson": float(stats.pearsonr(*pair)[0]) if len(targets) > 1 else float("nan"),
                "spearman": float(stats.spearmanr(*pair)[0]),
                "rmse": float(root_mean_squared_error(*pair)),
            }

    def against_guessing(
        self, logits: np.ndarray, targets: np.ndarray, learned: np.ndarray
    ) -> str | None:
        ours, guessed = (np.mean((v - targets) ** 2) ** 0.5 for v in (logits, self.prior(learned)))
        return None if ours < guessed else self._no_better("the mean label", "rmse", ours, guessed)

    def records(self, logits: np.ndarray, texts: Texts = ()) -> list[dict[str, Any]]:
        return [{"value": value} for value in logits[:, 0].tolist()]
