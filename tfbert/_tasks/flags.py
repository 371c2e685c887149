"""Label columns that say yes or no."""

import numpy as np

from tfbert._base.errors import listing
from tfbert._data.columns.examples import Examples, LabelColumn
from tfbert._tasks.label_names import key

_FLAGS: dict[object, bool] = {
    0: False,
    "false": False,
    "no": False,
    1: True,
    "true": True,
    "yes": True,
}


def holds_flags(column: LabelColumn) -> bool:
    """Return whether every cell is a flag, or empty."""
    return all(
        isinstance(value, str) and (not value or key(value) in _FLAGS) for value in column.values
    )


def as_flags(examples: Examples, column: LabelColumn) -> np.ndarray:
    flags = [_FLAGS.get(key(str(value))) for value in column.values]
    if None in flags:
        code = flags.index(None)
        raise examples.error(
            column,
            code,
            f"column {column.name!r} holds {listing([column.values[code]])!r}, but each of "
            "several label columns must hold 0 or 1. Correct it, or choose one with --label.",
        )
    return np.array(flags)[column.codes]
