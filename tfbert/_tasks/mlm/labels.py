"""There are no targets. An output is a `Fills`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tfbert._contracts.labels import Record, Unlabelled
from tfbert._data.columns.examples import Examples, Texts, objects

FILLS_IN_A_RECORD = 5


@dataclass(frozen=True)
class Fills:
    by_mask: list[list[dict[str, Any]]]  # the likeliest tokens, each with its score
    ids: tuple[np.ndarray, ...] = ()  # for each mask, those of many more, for a client that asks
    scores: tuple[np.ndarray, ...] = ()


class MaskedTokens(Unlabelled):
    record_fields = ("fills",)

    def targets(self, examples: Examples) -> np.ndarray:
        return np.zeros(len(examples), np.int32)

    def records(self, outputs: np.ndarray, texts: Texts = ()) -> list[Record]:
        return [{"fills": output.by_mask} for output in outputs]

    def to_json(self, outputs: np.ndarray) -> list[Any]:
        return [output.by_mask for output in outputs]

    def from_json(self, rows: list[Any]) -> np.ndarray:
        return objects([Fills(row) for row in rows])

    def comparable(self, outputs: np.ndarray) -> list[Any]:
        return [[[fill["score"] for fill in mask] for mask in each.by_mask] for each in outputs]
