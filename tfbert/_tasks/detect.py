"""Which task the labels ask for."""

from collections.abc import Iterator

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._data.columns.examples import Examples, LabelColumn
from tfbert._data.columns.guesses import Guess, settle
from tfbert._tasks.classification.task import Classification
from tfbert._tasks.flags import as_flags, holds_flags
from tfbert._tasks.label_names import number
from tfbert._tasks.lists import against_lists, has_list_form, require_names, split
from tfbert._tasks.multilabel.task import Multilabel
from tfbert._tasks.numbers import as_amount
from tfbert._tasks.regression.task import Regression
from tfbert._tasks.task import Task

_FEW = 20
_ROWS_IN_A_CLASS = 5


def detect_task(examples: Examples) -> type[Task]:
    if len(examples.labels) > 1:
        return Classification if _is_one_hot(examples) else Multilabel
    column = examples.labels[0]
    subject = f"column {column.name!r} of {examples.table.source}"
    return settle(subject, _guesses(column))


def _is_one_hot(examples: Examples) -> bool:
    if not all(map(holds_flags, examples.labels)):
        return False
    flags = np.stack([as_flags(examples, column) for column in examples.labels], axis=1)
    return bool((flags.sum(axis=1) == 1).all())


def _guesses(column: LabelColumn) -> Iterator[Guess[type[Task]]]:
    """Lists of labels, then numbers, then classes, which is the plainest reading."""
    if column.holds_single_choices:
        yield Guess(Classification, "classes", "--task classification")
        return
    if has_list_form(column):
        require_names(column)
        if all(len(cell) == 1 for cell in split(column.values)):
            yield Guess(Classification, "classes", "--task classification")
            return
        objection = against_lists(column)
        words = objection.words if objection else None
        yield Guess(Multilabel, "lists of labels", "--task multilabel", words)
        is_certain = objection is None or objection.is_certain
        yield Guess(
            Classification, "classes", "--task classification", None if is_certain else words
        )
        return
    if _holds_measurements(column):
        yield Guess(Regression, "numbers", "--task regression")
        return
    if len(column.values) > max(_FEW, len(column.codes) / 2):
        raise TfbertError(
            f"column {column.name!r} has {len(column.values):,} different values in "
            f"{len(column.codes):,} rows, such as {listing(column.values[:2])}, so it does not "
            "look like labels. Choose another with --label, or insist with --task classification "
            "or --task seq2seq."
        )
    yield Guess(Classification, "classes", "--task classification")


def _holds_measurements(column: LabelColumn) -> bool:
    amounts = [value for value in column.values if number(value) is not None or as_amount(value)]
    numbers = {found for found in map(number, column.values) if found is not None}
    # A stray word among measurements is a fault in the file, which regression then names.
    are_most = len(amounts) > max(_FEW, 0.8 * len(column.values))
    if len(amounts) < len(column.values) and not are_most:
        return False
    if any(number(value) is None for value in amounts):
        # A few values with a unit, such as `2 stars`, are classes.
        has_unit = any(amount.unit for amount in filter(None, map(as_amount, amounts)))
        return len(amounts) > (_FEW if has_unit else 2)
    if len(numbers) <= 2:
        return False
    if not all(value.is_integer() for value in numbers):
        return True
    are_ids = min(numbers) in (0, 1) and max(numbers) - min(numbers) == len(numbers) - 1
    is_crowded = len(column.codes) >= _ROWS_IN_A_CLASS * len(numbers)
    return len(numbers) > _FEW and not (are_ids and is_crowded)
