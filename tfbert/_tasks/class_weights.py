"""The `class_weights` setting, as a weight for each output."""

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._tasks.base import Task
from tfbert._tasks.labels import by_name, number, unknown
from tfbert._tasks.multilabel import Multilabel


def class_weights(given: tuple[str, ...], task: Task, targets: np.ndarray) -> np.ndarray | None:
    if not given:
        return None
    counts = np.array(list(task.counts(targets).values()))
    if not counts.size:
        raise TfbertError(f"{task.name} has no classes to weigh. Remove class_weights.")
    weights = np.ones(len(counts), np.float32)
    if given == ("balanced",):
        total = len(targets) if isinstance(task, Multilabel) else counts.sum()
        varies = (counts > 0) & (counts < total)
        if isinstance(task, Multilabel):  # a label's rows then weigh as much as all the others
            weights[varies] = (total - counts[varies]) / counts[varies]
        else:  # as in scikit-learn
            weights[varies] = total / (varies.sum() * counts[varies])
        return weights
    for entry in given:
        label, _, weight = entry.rpartition("=")
        if not label or not 0 < (number(weight) or 0) < 1e9:
            raise TfbertError(
                f"class_weights has {listing([entry])!r}; give 'balanced', or weights above 0, as "
                f"in {task.labels[0]}=2."
            )
        if (output := by_name(task.labels, [label])[0]) is None:
            raise TfbertError(f"class_weights: {unknown(label, task.labels)}")
        weights[output] = number(weight)
    return weights
