"""A model's outputs as they pass between processes, and how far two sets of them lie apart."""

from typing import Any

import numpy as np

from tfbert._contracts.task import Task
from tfbert._data.columns.examples import objects
from tfbert._families.heads import Axis
from tfbert.parity._messages import ReferenceOutputs
from tfbert.parity._results import Comparison, Predictions
from tfbert.parity._tolerances import NOISE_FACTOR, TOLERANCES, judge, relative_error

# Both are in divergences per word of generated text.
_TEXT_TOLERANCE = 0.005
_LEAST_TEXT_NOISE = 0.01  # in reduced precision, PyTorch's few texts may all be right by luck


def from_outputs(task: Task, outputs: list[Any]) -> np.ndarray | None:
    """Return outputs as the array that a task scores, or None if some are not finite."""
    if task.head.axis is Axis.TARGET_TOKEN:
        return task.labels.from_json([[text, False] for text in outputs])
    arrays = [np.array(row, np.float32) for row in outputs]
    if not all(np.isfinite(array).all() for array in arrays):
        return None
    if task.head.axis is Axis.TOKEN:
        return objects(arrays)  # their lengths differ
    return np.array(arrays)


def compare_predictions(ours: Predictions, reference: ReferenceOutputs) -> Comparison:
    """Compare the outputs of the timed code with PyTorch's, since a wrong answer has no speed."""
    if isinstance(reference.float32[0], str):
        name = "the generated texts"
        distance = _divergences_per_word
        tolerance = _TEXT_TOLERANCE
        least_noise = _LEAST_TEXT_NOISE
    else:
        name = "logits"
        distance = _logit_error
        tolerance = TOLERANCES["logits"]
        least_noise = 0.0
    if reference.reduced is not None:
        noise = distance(reference.reduced, reference.float32)
        tolerance += NOISE_FACTOR * max(noise, least_noise)
    return judge("predictions", [name], [distance(ours, reference.float32)], [tolerance])


def _logit_error(ours: list[Any], theirs: list[Any]) -> float:
    def flat(rows: list[Any]) -> np.ndarray:
        return np.concatenate([np.ravel(row) for row in rows])

    return relative_error(flat(ours), flat(theirs))


def _divergences_per_word(ours: list[Any], theirs: list[Any]) -> float:
    """Return how many pairs of texts differ, over the number of words up to each first difference.

    Once two texts diverge at a near tie, the words that follow say nothing.
    """
    divergences = 0
    words = 0
    for our_text, their_text in zip(ours, theirs, strict=True):
        words += _shared_words(our_text, their_text) + 1  # the next word, or the end, counts too
        if our_text != their_text:
            divergences += 1
    return divergences / words


def _shared_words(one: str, other: str) -> int:
    """Return how many words two texts share at their start."""
    shared = 0
    for word, other_word in zip(one.split(), other.split(), strict=False):
        if word != other_word:
            break
        shared += 1
    return shared
