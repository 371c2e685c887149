"""Which batches are timed. A short race must look like a whole epoch, to every contender."""

from itertools import zip_longest

import numpy as np

from tfbert._data.batching.plan import Sizes
from tfbert.parity._arena import Batches


def spread(batches: Batches, lengths: np.ndarray, count: int) -> Batches:
    """`count` whole batches, one from each band of lengths, shortest first.

    Grouping a small sample by length would pad far more than grouping an epoch does. So the
    sample is made of an epoch's own groups: from each band, the one nearest the band's mean.
    """
    size = max(map(len, batches))
    full = sorted(
        (batch for batch in batches if len(batch) == size), key=lambda b: lengths[b].sum()
    )
    totals = np.array([lengths[batch].sum() for batch in full])
    if count >= len(full):
        return [full[i * len(full) // count] for i in range(count)]
    bands = np.split(np.arange(len(full)), np.arange(1, count) * len(full) // count)
    return [full[band[np.abs(totals[band] - totals[band].mean()).argmin()]] for band in bands]


def into_rounds(batches: Batches, rounds: int) -> list[Batches]:
    """Deal batches that are sorted by length back and forth, so that the rounds are alike."""
    dealt: list[Batches] = [[] for _ in range(rounds)]
    for index, batch in enumerate(batches):
        lap, place = divmod(index, rounds)
        dealt[rounds - 1 - place if lap % 2 else place].append(batch)
    return dealt


def in_batches(rows: np.ndarray, size: int) -> Batches:
    return [rows[start : start + size].tolist() for start in range(0, len(rows), size)]


def evenly(lengths: np.ndarray, count: int) -> list[int]:
    """Rows at evenly spaced ranks of length, shuffled."""
    ranks = ((np.arange(count) + 0.5) * len(lengths) / count).astype(int)
    return np.random.default_rng(0).permutation(np.argsort(lengths, kind="stable")[ranks]).tolist()


def real_share(batches: Batches, sizes: Sizes, widths: tuple[int | None, ...] = ()) -> float:
    """Of the tokens in batches that are padded to `widths`, or else to their longest."""
    real = computed = 0
    for lengths, width in zip_longest((sizes.lengths, sizes.targets), widths):
        for own in () if lengths is None else (lengths[batch] for batch in batches):
            longest = min(int(own.max()), sizes.window or int(own.max()))
            rows = int(np.ceil(own / longest).sum())  # one for each window
            real, computed = real + int(own.sum()), computed + rows * (width or longest)
    return real / computed
