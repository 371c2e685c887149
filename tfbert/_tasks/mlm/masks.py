"""BERT's masking, as a hash of seed, epoch, row and position, which no batching changes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfbert._data.batching.packing import round_up
from tfbert._data.batching.ranges import ranges

_SHARE = 0.15  # of each text's tokens, and one at least
_HIDDEN = 0.8  # of those; the rest are left as they are, or replaced at random, in equal shares
_MOST_ADDED_BY_ROUNDING = 0.55  # to a text's share, given its two special tokens


class Masked(NamedTuple):
    ids: np.ndarray  # of all tokens, as the model is given them
    masked_positions: np.ndarray  # the tokens to predict, in rising order


def most_masks(tokens: int, texts: int) -> int:
    """Return how many masks a batch of this size may have."""
    return round_up(math.ceil(_SHARE * tokens + _MOST_ADDED_BY_ROUNDING * texts))


@dataclass(frozen=True)
class Masking:
    mask_id: int
    special_ids: np.ndarray
    vocabulary_size: int

    def apply(
        self, ids: np.ndarray, rows: np.ndarray, positions: np.ndarray, seeds: tuple[int, int]
    ) -> Masked:
        """`rows` has each token's row in its file, or a negative number for padding."""
        free = np.flatnonzero((rows >= 0) & ~np.isin(ids, self.special_ids))
        bits = np.zeros(len(free), np.uint64)
        for part in (*seeds, rows[free], positions[free]):
            bits = _mixed(bits + np.asarray(part, np.uint64))
        by_row = np.lexsort((bits, rows[free]))
        _, firsts, counts = np.unique(rows[free][by_row], return_index=True, return_counts=True)
        chosen = np.sort(
            by_row[ranges(firsts, np.maximum(1, np.rint(_SHARE * counts).astype(int)))]
        )

        masked_positions = free[chosen]
        fate_bits = _mixed(bits[chosen])
        fates = fate_bits / 2.0**64
        random_ids = (_mixed(fate_bits) % np.uint64(self.vocabulary_size)).astype(ids.dtype)
        others = np.where(fates < (1 + _HIDDEN) / 2, random_ids, ids[masked_positions])
        masked = ids.copy()
        masked[masked_positions] = np.where(fates < _HIDDEN, self.mask_id, others)
        return Masked(masked, masked_positions)


def _mixed(bits: np.ndarray) -> np.ndarray:
    """The SplitMix64 hash."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
