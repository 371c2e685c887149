"""The machine's matrix-product rate, which sets a limit on any contender."""

from collections.abc import Callable
from time import perf_counter

SHAPE = 2048, 768, 3072  # a BERT-base feed-forward layer on one batch
_SECONDS = 0.3


def best_rate(multiply: Callable[[], object]) -> float:
    """FLOP/s, from the quickest of several calls. `multiply` must wait for its device."""
    multiply()
    best, begun = float("inf"), perf_counter()
    while (start := perf_counter()) - begun < _SECONDS:
        multiply()
        best = min(best, perf_counter() - start)
    return 2 * SHAPE[0] * SHAPE[1] * SHAPE[2] / best


def numpy_rate() -> float:
    import numpy as np

    left, right = np.ones(SHAPE[:2], np.float32), np.ones(SHAPE[1:], np.float32)
    result = left @ right
    return best_rate(lambda: np.matmul(left, right, out=result))
