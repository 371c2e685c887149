"""Time a matrix multiplication. Its rate is a limit that no side can pass."""

import math
from collections.abc import Callable
from time import perf_counter

import numpy as np

# A BERT-base feed-forward layer on one batch: [ROWS, INNER] times [INNER, COLUMNS].
ROWS = 2048
INNER = 768
COLUMNS = 3072
_SECONDS = 0.3


def best_rate(multiply: Callable[[], object]) -> float:
    """Return the FLOP/s of the quickest of several calls. `multiply` must wait for its device."""
    multiply()  # the first call may compile
    quickest = math.inf
    deadline = perf_counter() + _SECONDS
    while perf_counter() < deadline:
        start = perf_counter()
        multiply()
        quickest = min(quickest, perf_counter() - start)
    return 2 * ROWS * INNER * COLUMNS / quickest


def numpy_rate() -> float:
    left = np.ones((ROWS, INNER), np.float32)
    right = np.ones((INNER, COLUMNS), np.float32)
    result = left @ right
    return best_rate(lambda: np.matmul(left, right, out=result))
