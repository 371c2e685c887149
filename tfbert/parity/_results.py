"""A model's results as they pass between processes, and how far two sets of them lie apart."""

from itertools import takewhile
from typing import Any

import numpy as np

from tfbert._data.columns.examples import objects
from tfbert._tasks.seq2seq import Written
from tfbert.parity._tolerances import STRAY_FACTOR, TOLERANCES, judged, relative_error

_FORKS, _LEAST_STRAY = 0.005, 0.01  # for each word of generated text


def as_lists(results: np.ndarray) -> list[Any]:
    return [row.text if isinstance(row, Written) else row.tolist() for row in results]


def as_results(head: str, rows: list[Any]) -> np.ndarray | None:
    """None if they are not finite."""
    if head == "target":
        return objects([Written(text, hit_limit=False) for text in rows])
    arrays = [np.array(row, np.float32) for row in rows]
    if not all(np.isfinite(array).all() for array in arrays):
        return None
    return objects(arrays) if head == "token" else np.array(arrays)


def check(ours: list[Any], expected: dict[str, list[Any]]) -> dict[str, Any]:
    """Speed means nothing unless the timed code gives the right answer."""
    theirs = expected["float32"]
    is_text = isinstance(theirs[0], str)
    distance, limit = (_forks, _FORKS) if is_text else (_gap, TOLERANCES["logits"])
    if "reduced" in expected:
        limit += STRAY_FACTOR * max(distance(expected["reduced"], theirs), _LEAST_STRAY * is_text)
    name = "texts' forks a word" if is_text else "logits"
    return judged("predictions", [name], [distance(ours, theirs)], [limit])


def _gap(ours: list[Any], theirs: list[Any]) -> float:
    return relative_error(*(np.concatenate(list(map(np.ravel, side))) for side in (ours, theirs)))


def _forks(ours: list[str], theirs: list[str]) -> float:
    """Once two texts part at a near tie, the rest says nothing. So this counts up to there."""
    pairs = list(zip(ours, theirs, strict=True))
    words = (zip(a.split(), b.split(), strict=False) for a, b in pairs)
    shared = sum(len(list(takewhile(lambda two: two[0] == two[1], row))) + 1 for row in words)
    return sum(a != b for a, b in pairs) / shared
