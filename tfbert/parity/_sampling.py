"""Choose the batches to time. They must look like a whole epoch, to every side."""

import numpy as np

from tfbert._data.batching.plan_base import Sizes
from tfbert.parity._spec import RowBatches


def sample_batches(batches: RowBatches, lengths: np.ndarray, count: int) -> RowBatches:
    """Return `count` full batches, one from each band of lengths, shortest first.

    Grouping a small sample by length would pad far more than grouping an epoch does. So the
    sample is made of an epoch's own groups: from each band, the one nearest the band's mean.
    """
    size = max(len(batch) for batch in batches)
    full = [batch for batch in batches if len(batch) == size]
    full.sort(key=lambda batch: lengths[batch].sum())
    if count >= len(full):
        return [full[i * len(full) // count] for i in range(count)]

    totals = np.array([lengths[batch].sum() for batch in full])
    band_starts = np.arange(1, count) * len(full) // count
    sample = []
    for band in np.split(np.arange(len(full)), band_starts):
        distances = np.abs(totals[band] - totals[band].mean())
        sample.append(full[band[distances.argmin()]])
    return sample


def sample_rows(lengths: np.ndarray, count: int) -> list[int]:
    """Return rows at evenly spaced ranks of length, shuffled."""
    ranks = ((np.arange(count) + 0.5) * len(lengths) / count).astype(int)
    rows = np.argsort(lengths, kind="stable")[ranks]
    return np.random.default_rng(0).permutation(rows).tolist()


def into_rounds(batches: RowBatches, rounds: int) -> list[RowBatches]:
    """Assign batches, sorted by length, in a zigzag, so that the rounds are alike."""
    by_round: list[RowBatches] = [[] for _ in range(rounds)]
    for index, batch in enumerate(batches):
        lap, place = divmod(index, rounds)
        if lap % 2 == 1:
            place = rounds - 1 - place
        by_round[place].append(batch)
    return by_round


def in_batches(rows: np.ndarray, size: int) -> RowBatches:
    return [rows[start : start + size].tolist() for start in range(0, len(rows), size)]


def real_share(
    batches: RowBatches, sizes: Sizes, width: int | None = None, target_width: int | None = None
) -> float:
    """Return the share of tokens that are not padding.

    Texts are padded to `width` and a decoder's targets to `target_width`. Where that is None,
    they are padded to their batch's longest.
    """
    columns = [sizes.lengths] if sizes.parts is None else sizes.parts.T
    sequences = [(lengths, width) for lengths in columns]
    if sizes.targets is not None:
        sequences.append((sizes.targets, target_width))
    real = 0
    computed = 0
    for all_lengths, fixed_width in sequences:
        for batch in batches:
            lengths = all_lengths[batch]
            longest = int(lengths.max())
            if sizes.window:
                longest = min(longest, sizes.window)
            windows = int(np.ceil(lengths / longest).sum())
            real += int(lengths.sum())
            computed += windows * (fixed_width or longest)
    return real / computed
