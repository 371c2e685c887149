"""A target and an output are each a row of numbers, one for each label column."""

from typing import Any, Self

import numpy as np

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.label_names import number
from tfbert._contracts.labels import Labels, Record, refuse_label_names
from tfbert._data.columns.examples import Examples, LabelColumn, Texts
from tfbert._tasks.numbers import read_numbers

_MOST_STRATA = 10
_LARGEST = 1e15  # its square, summed over a batch, must fit in float32


class NumberLabels(Labels):
    record_fields = ("value",)
    has_evidence = True

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        refuse_label_names(names, "regression")
        for column in examples.labels:
            values = label_numbers(examples, column)
            subject = f"column {column.name!r} of {examples.table.source}"
            if not values.any():
                warn(f"{subject} is all zeros.")
            elif np.ptp(values) == 0:
                raise TfbertError(
                    f"{subject} holds one value only, {values[0]:g}. Choose another with "
                    f"{option('label')}."
                )
        return cls(tuple(column.name for column in examples.labels))

    def targets(self, examples: Examples) -> np.ndarray:
        columns = self.columns_in_order(examples)
        return np.stack([label_numbers(examples, column) for column in columns], axis=1)

    def spelled(self, target: Any) -> Any:
        return shortest(target[0])

    def describe(self) -> str:
        return ""

    def summary(self, targets: np.ndarray) -> dict[str, Any]:
        return {"labels": {}, "values": value_range(targets)}

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return quantile_bands(targets[:, 0])

    def prior(self, targets: np.ndarray) -> np.ndarray:
        return targets.mean(axis=0, dtype=np.float64)

    def records(self, outputs: np.ndarray, texts: Texts = ()) -> list[Record]:
        return [{"value": value} for value in self.activated(outputs[:, 0]).tolist()]

    def evidence(self, outputs: np.ndarray, decided: np.ndarray) -> np.ndarray:
        return outputs[:, 0]

    def fits(self, examples: Examples) -> bool:
        numbers = set(map(number, self.spellings(examples)))
        return None not in numbers and len(numbers) > 2


def shortest(value: np.float32) -> float:
    """Return 3.8, and not float32's 3.799999952."""
    return float(str(value))


def value_range(values: np.ndarray) -> dict[str, float]:
    mean = values.mean(dtype=np.float64)
    return {"min": float(values.min()), "mean": float(mean), "max": float(values.max())}


def quantile_bands(values: np.ndarray) -> np.ndarray:
    """Return each value's band, of up to ten that hold about as many values each."""
    count = min(_MOST_STRATA, 1 + len(values) // 10)
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)


def label_numbers(examples: Examples, column: LabelColumn) -> np.ndarray:
    values = read_numbers(column)
    for code, value in enumerate(values):
        if value is None or abs(value) > _LARGEST:
            raise examples.error(
                column,
                code,
                f"the label {listing([column.values[code]])!r} is not a number that regression can "
                f"use beside the others. Correct it, or use {option('task', 'classification')}.",
            )
    return np.array(values, np.float32)[column.codes]
