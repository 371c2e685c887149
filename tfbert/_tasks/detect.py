"""Which task the labels ask for."""

from collections.abc import Iterator

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.label_names import number
from tfbert._contracts.task import Task
from tfbert._data.columns.examples import Examples, LabelColumn
from tfbert._data.columns.guesses import Guess, settle
from tfbert._tasks.lists import against_lists, has_list_form, require_names, split
from tfbert._tasks.multi_hot import as_booleans, holds_booleans
from tfbert._tasks.numbers import as_amount
from tfbert._tasks.registry import task_named

_FEW = 20
_ROWS_IN_A_CLASS = 5


def detect_task(examples: Examples) -> type[Task]:
    if len(examples.labels) > 1:
        return task_named("classification" if _is_one_hot(examples) else "multilabel")
    column = examples.labels[0]
    subject = f"column {column.name!r} of {examples.table.source}"
    return task_named(settle(subject, _guesses(column)))


def _is_one_hot(examples: Examples) -> bool:
    if not all(map(holds_booleans, examples.labels)):
        return False
    is_on = np.stack([as_booleans(examples, column) for column in examples.labels], axis=1)
    return bool((is_on.sum(axis=1) == 1).all())


def _guesses(column: LabelColumn) -> Iterator[Guess[str]]:
    """Lists of labels, then numbers, then classes, which is the plainest reading."""
    if column.holds_single_choices:
        yield Guess("classification", "classes", option("task", "classification"))
        return
    if has_list_form(column):
        require_names(column)
        if all(len(cell) == 1 for cell in split(column.values)):
            yield Guess("classification", "classes", option("task", "classification"))
            return
        objection = against_lists(column)
        words = objection.words if objection else None
        yield Guess("multilabel", "lists of labels", option("task", "multilabel"), words)
        is_certain = objection is None or objection.is_certain
        yield Guess(
            "classification",
            "classes",
            option("task", "classification"),
            None if is_certain else words,
        )
        return
    if _holds_measurements(column):
        yield Guess("regression", "numbers", option("task", "regression"))
        return
    if len(column.values) > max(_FEW, len(column.codes) / 2):
        raise TfbertError(
            f"column {column.name!r} has {len(column.values):,} different values in "
            f"{len(column.codes):,} rows, such as {listing(column.values[:2])}, so it does not "
            f"look like labels. Choose another with {option('label')}, or insist with "
            f"{option('task', 'classification')} or {option('task', 'seq2seq')}."
        )
    yield Guess("classification", "classes", option("task", "classification"))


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
