"""Which task the labels ask for."""

import numpy as np

from tfbert._data.examples import Examples
from tfbert._errors import TfbertError
from tfbert._tasks import Classification, Multilabel, Regression, Task
from tfbert._tasks.labels import number
from tfbert._tasks.lists import look_like_lists

_FEW = 20
_ROWS_IN_A_CLASS = 5


def detect_task(examples: Examples) -> type[Task]:
    column = examples.labels[0]
    if len(examples.labels) > 1 or look_like_lists(column):
        return Multilabel
    numbers = {found for value in column.values if (found := number(value)) is not None}
    is_number = np.array([number(value) is not None for value in column.values])
    # A stray word among measurements is a fault in the file, which regression then names.
    if is_number.all() or (len(numbers) > _FEW and is_number.mean() > 0.8):
        if len(numbers) <= 2:
            return Classification
        if not all(value.is_integer() for value in numbers):
            return Regression
        are_ids = min(numbers) in (0, 1) and max(numbers) - min(numbers) == len(numbers) - 1
        is_crowded = len(examples) >= _ROWS_IN_A_CLASS * len(numbers)
        return Classification if len(numbers) <= _FEW or (are_ids and is_crowded) else Regression
    if len(column.values) > max(_FEW, len(examples) / 2):
        raise TfbertError(
            f"column {column.name!r} has {len(column.values):,} different values in "
            f"{len(examples):,} rows, so it does not look like labels. Choose another with "
            "--label, or insist with --task classification or --task seq2seq."
        )
    return Classification
