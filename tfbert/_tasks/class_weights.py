"""The `class_weights` setting, as a weight for each output."""

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._contracts.label_names import by_name, number, unknown
from tfbert._contracts.task import Task

_LARGEST_WEIGHT = 1e9


def class_weights(given: tuple[str, ...], task: Task, targets: np.ndarray) -> np.ndarray | None:
    if not given:
        return None
    labels = task.labels
    if not labels.counts(targets):
        raise TfbertError(f"{task.name} has no classes to weigh. Remove class_weights.")
    if given == ("balanced",):
        return labels.balanced_weights(targets)
    weights = np.ones(len(labels), np.float32)
    for entry in given:
        label, _, written = entry.rpartition("=")
        weight = number(written)
        if not label or weight is None or not 0 < weight < _LARGEST_WEIGHT:
            raise TfbertError(
                f"class_weights has {listing([entry])!r}; give 'balanced', or weights above 0, as "
                f"in {labels.names[0]}=2."
            )
        [output] = by_name(labels.names, [label])
        if output is None:
            raise TfbertError(f"class_weights: {unknown(label, labels.names)}")
        weights[output] = weight
    return weights
