"""One task of the bundle: its description, its arrays and its weights' layout."""

import json
from pathlib import Path
from typing import Any

import numpy as np

TASKS = Path(__file__).parent / "tasks"
SAMPLE_STEP = 101  # updates are compared at every so many numbers of each weight

Arrays = dict[str, np.ndarray]


class Task:
    def __init__(self, name: str) -> None:
        self.folder = TASKS / name
        self.about: dict[str, Any] = json.loads((self.folder / "task.json").read_text())
        self.arrays: Arrays = dict(np.load(self.folder / "arrays.npz"))

    def seeded_tensors(self) -> Arrays:
        """Return the starting weights, by transformers' names. Every process draws the same."""
        rng = np.random.default_rng(0)
        tensors = {}
        for ours, row in self.about["weights"].items():
            mean = 1.0 if ours.endswith("gamma") else 0.0
            for name in row["theirs"]:
                tensors[name] = mean + 0.02 * rng.standard_normal(row["shape"], np.float32)
        return tensors

    def as_ours(self, tensors: Arrays, name: str, rows: int | None = None) -> np.ndarray:
        """Return one of tfbert's weights. Training holds only the used `rows` of the tokens."""
        row = self.about["weights"][name]
        array = np.concatenate([tensors[theirs] for theirs in row["theirs"]])
        if name == self.about["token_table"] and rows != len(array):
            return array[self.arrays["used_ids"]]
        return array.T if row["transpose"] else array

    def sampled_updates(self, weights: Arrays) -> np.ndarray:
        """Return how far a sample of tfbert's `weights` have moved from their start."""
        first = self.seeded_tensors()
        moves = (weights[name] - self.as_ours(first, name) for name in self.about["weights"])
        return np.concatenate([move.ravel()[::SAMPLE_STEP] for move in moves])

    def tokens_in(self, rows: Any) -> int:
        return int(self.arrays["lengths"][np.ravel(rows)].sum())
