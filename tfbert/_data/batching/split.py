"""A seeded held-out part."""

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._base.options import option


def hold_out(strata: np.ndarray, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to train on and those held out, with each stratum split by `share`.

    Every stratum keeps a row for training, so no class is lost to the model.
    """
    rng = np.random.default_rng([seed, 0x5B117])
    counts = np.bincount(strata)
    available = np.maximum(counts - 1, 0)
    wanted = min(max(1, round(share * len(strata))), int(available.sum()))
    if not wanted:
        raise TfbertError(
            f"{len(strata)} rows are too few to hold some out. Give {option('eval')}, or set "
            f"{option('holdout', 0)}."
        )
    # Whole shares first; what is left goes to the strata that rounding shorted most.
    held = np.minimum(np.floor(share * counts).astype(int), available)
    while held.sum() < wanted:
        left = wanted - held.sum()
        order = np.lexsort((rng.random(len(counts)), held - share * counts))
        held[order[held[order] < available[order]][:left]] += 1
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    rank = np.arange(len(strata)) - np.repeat(np.cumsum(counts) - counts, counts)
    is_held = np.zeros(len(strata), bool)
    is_held[order] = rank < np.repeat(held, counts)
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def fold_numbers(strata: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold, from 1. Every stratum is spread evenly over the folds."""
    order = np.random.default_rng([seed, 0xF01D]).permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    return np.argsort(order) % folds + 1
