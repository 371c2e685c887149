"""Many ranges of indices as one array."""

import numpy as np


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def positions_within(lengths: np.ndarray) -> np.ndarray:
    """`arange(length)` for each length, end to end."""
    return ranges(np.zeros_like(lengths), lengths)
