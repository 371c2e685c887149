"""Label columns that say yes or no."""

import numpy as np

from tfbert._base.errors import listing
from tfbert._base.options import option
from tfbert._contracts.label_names import key
from tfbert._data.columns.examples import Examples, LabelColumn

_BOOLEANS: dict[object, bool] = {
    0: False,
    "false": False,
    "no": False,
    1: True,
    "true": True,
    "yes": True,
}


def holds_booleans(column: LabelColumn) -> bool:
    """Return whether every cell says yes or no, or is empty."""
    return all(
        isinstance(value, str) and (not value or key(value) in _BOOLEANS) for value in column.values
    )


def as_booleans(examples: Examples, column: LabelColumn) -> np.ndarray:
    is_on = [_BOOLEANS.get(key(str(value))) for value in column.values]
    if None in is_on:
        code = is_on.index(None)
        raise examples.error(
            column,
            code,
            f"column {column.name!r} holds {listing([column.values[code]])!r}, but each of several "
            f"label columns must hold 0 or 1. Correct it, or choose one with {option('label')}.",
        )
    return np.array(is_on)[column.codes]
