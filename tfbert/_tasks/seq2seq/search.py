"""One text's search, by the rules of transformers' `generate` at its defaults."""

import numpy as np


class Search:
    """With one beam it is greedy. A finished output scores its mean log-probability."""

    def __init__(self, beams: int, end_id: int, limit: int) -> None:
        self._beams = beams
        self._end_id = end_id
        self._limit = limit
        self.outputs: list[list[int]] = [[] for _ in range(beams)]
        self.parents = np.arange(beams)  # of each beam, in the step before
        self._scores = np.where(self.parents == 0, 0, -np.inf).astype(np.float32)
        self._finished: list[tuple[float, list[int]]] = []

    def advance(self, ids: np.ndarray, scores: np.ndarray) -> list[int] | None:
        """Take each beam's likeliest tokens. Return the output, once there can be no better."""
        length = len(self.outputs[0]) + 1
        if self._beams == 1:
            token = int(ids[0, 0])
            self.outputs[0].append(token)
            return self.outputs[0] if token == self._end_id or length == self._limit else None
        totals = (self._scores[:, None] + scores).ravel()
        going = []
        for rank, at in enumerate(np.argsort(-totals, kind="stable")[: 2 * self._beams]):
            parent = at // ids.shape[1]
            token = int(ids.flat[at])
            output = [*self.outputs[parent], token]
            if token != self._end_id and length < self._limit:
                going.append((totals[at], parent, output))
            elif rank < self._beams:
                self._finished.append((totals[at] / length, output))
        self._finished = sorted(self._finished, key=lambda entry: -entry[0])[: self._beams]
        is_full = len(self._finished) == self._beams
        if not going or (is_full and going[0][0] / length <= self._finished[-1][0]):
            return self._finished[0][1]
        best, parents, outputs = zip(*going[: self._beams], strict=True)
        self._scores = np.array(best)
        self.parents = np.array(parents)
        self.outputs = list(outputs)
        return None
