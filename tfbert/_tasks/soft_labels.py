"""Labels that are probabilities: a list of them in each cell, or a column for each label."""

import re
from dataclasses import replace

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.label_names import locate, number
from tfbert._contracts.labels import Labels
from tfbert._data.columns.examples import Examples, LabelColumn, Probabilities
from tfbert._tasks.lists import split

_SUM_TOLERANCE = 0.02  # for probabilities that were rounded
_SCORE_PREFIX = re.compile(r"^(scores\.|score_)")  # as `predict` names its columns


def with_soft_labels(examples: Examples, task: str, are_numbered: bool) -> Examples:
    """If the labels are probabilities, keep those, and label each example by the likeliest."""
    columns = examples.labels
    is_list = len(columns) == 1 and task in ("auto", "classification")
    is_table = len(columns) > 1 and task in ("classification", "multilabel")
    values = _numbers(columns) if is_list or is_table else None
    if values is None or values.min() < 0 or values.max() > 1 or not (values % 1).any():
        return examples
    names = [_SCORE_PREFIX.sub("", column.name) for column in columns]
    if is_list or are_numbered:
        names = list(map(str, range(values.shape[1])))
    if task != "multilabel":
        sums = values.sum(axis=1, keepdims=True)
        wrong = np.flatnonzero(np.abs(sums - 1) > _SUM_TOLERANCE)
        if wrong.size:
            raise TfbertError(
                f"{examples.where(wrong[0])}: the probabilities sum to {sums[wrong[0], 0]:g}. Make "
                f"them sum to 1, or give each label a column, with {option('task', 'multilabel')}."
            )
        values /= sums
    return with_probabilities(examples, Probabilities(values, names, examples.label_names), task)


def with_probabilities(examples: Examples, probabilities: Probabilities, task: str) -> Examples:
    names = probabilities.names
    if task == "multilabel":
        is_on = (probabilities.values > 0.5).astype(np.int32)
        labels = [
            LabelColumn(name, ["0", "1"], own) for name, own in zip(names, is_on.T, strict=True)
        ]
    else:
        labels = [
            LabelColumn(listing(probabilities.columns), names, probabilities.values.argmax(1))
        ]
    return replace(examples, labels=tuple(labels), probabilities=probabilities)


def in_order(probabilities: Probabilities, labels: Labels) -> np.ndarray:
    """Return the probabilities with a column for each of the model's outputs."""
    outputs = locate(labels.names, labels.numbered, probabilities.names)
    if len(outputs) != len(labels) or set(outputs) != set(range(len(labels))):
        raise TfbertError(
            f"there are probabilities for {listing(probabilities.names)}, but the labels are "
            f"{listing(labels.names)}. Give one for each."
        )
    return probabilities.values[:, np.argsort(np.array(outputs))].astype(np.float32)


def _numbers(columns: tuple[LabelColumn, ...]) -> np.ndarray | None:
    """Return [examples, labels], if every example has as many numbers, and two or more."""
    parts = []
    for column in columns:
        cells: list[tuple[str, ...]] = [(value,) for value in column.values]
        if len(columns) == 1:
            if not all(isinstance(v, tuple) or str(v).startswith("[") for v in column.values):
                return None
            cells = split(column.values)
        numbers = [[number(str(item)) for item in cell] for cell in cells]
        if len(set(map(len, numbers))) != 1 or any(None in row for row in numbers):
            return None
        parts.append(np.array(numbers, np.float64)[column.codes])
    values = np.concatenate(parts, axis=1)
    return values if values.shape[1] > 1 else None
