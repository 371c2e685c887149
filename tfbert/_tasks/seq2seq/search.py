"""One text's search, by the rules of transformers' `generate`."""

import numpy as np

from tfbert._checkpoints.generation import Generation
from tfbert._families.architecture import Decoder


def candidates_needed(generation: Generation) -> int:
    """Return how many of a beam's likeliest tokens hold its best, whatever the rules ban."""
    needed = 1 if generation.beams == 1 else 2 * generation.beams
    if generation.no_repeat_ngram_size or generation.repetition_penalty != 1:
        return needed + generation.most_tokens + 1
    return needed + 1 if generation.least_tokens else needed


class Search:
    """With one beam it is greedy."""

    def __init__(self, generation: Generation, decoder: Decoder) -> None:
        self._rules = generation
        self._decoder = decoder
        self.outputs: list[list[int]] = [[] for _ in range(generation.beams)]
        self.parents = np.arange(generation.beams)  # of each beam, in the step before
        self._scores = np.where(self.parents == 0, 0, -np.inf).astype(np.float32)
        self._finished: list[tuple[float, list[int]]] = []

    def advance(self, ids: np.ndarray, scores: np.ndarray) -> list[int] | None:
        """Take each beam's likeliest tokens. Return the output, once there can be no better."""
        rules = self._rules
        length = len(self.outputs[0]) + 1
        ids, scores = self._under_rules(ids, scores, length)
        if rules.beams == 1:
            token = int(ids[0, scores[0].argmax()])
            self.outputs[0].append(token)
            return self.outputs[0] if self._ends(token, length) else None
        totals = (self._scores[:, None] + scores).ravel()
        going = []
        for rank, at in enumerate(np.argsort(-totals, kind="stable")[: 2 * rules.beams]):
            parent = at // ids.shape[1]
            token = int(ids.flat[at])
            output = [*self.outputs[parent], token]
            if not self._ends(token, length):
                going.append((totals[at], parent, output))
            elif rank < rules.beams:
                self._finished.append((totals[at] / length**rules.length_penalty, output))
        self._finished = sorted(self._finished, key=lambda entry: -entry[0])[: rules.beams]
        if not going or self._is_settled(going[0][0], length):
            return self._finished[0][1]
        best, parents, outputs = zip(*going[: rules.beams], strict=True)
        self._scores = np.array(best)
        self.parents = np.array(parents)
        self.outputs = list(outputs)
        return None

    def _ends(self, token: int, length: int) -> bool:
        return token == self._decoder.end_id or length == self._rules.most_tokens

    def _is_settled(self, best_going: float, length: int) -> bool:
        rules = self._rules
        if len(self._finished) < rules.beams:
            return False
        if rules.early_stopping is True:
            return True
        if rules.early_stopping == "never" and rules.length_penalty > 0:
            length = rules.most_tokens
        return best_going / length**rules.length_penalty <= self._finished[-1][0]

    def _under_rules(
        self, ids: np.ndarray, scores: np.ndarray, length: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the candidates for token number `length`. A banned one scores minus infinity."""
        rules = self._rules
        forced = rules.forced_id(length)
        if forced is not None:
            only_first = np.full_like(scores, -np.inf)
            only_first[:, 0] = 0
            return np.full_like(ids, forced), only_first
        if not rules.limits_tokens:
            return ids, scores
        scores = scores.copy()
        for output, own_ids, own in zip(self.outputs, ids, scores, strict=True):
            so_far = [self._decoder.start_id, *output]
            if rules.repetition_penalty != 1:
                factors = np.where(own < 0, rules.repetition_penalty, 1 / rules.repetition_penalty)
                own *= np.where(np.isin(own_ids, so_far), factors, 1)
            banned = _repeating(so_far, rules.no_repeat_ngram_size)
            if length <= rules.least_tokens:
                banned.append(self._decoder.end_id)
            own[np.isin(own_ids, banned)] = -np.inf
        return ids, scores


def _repeating(so_far: list[int], size: int) -> list[int]:
    """Return the tokens that would complete an n-gram that has occurred before."""
    count = len(so_far) - size + 1
    if not size or count < 1:
        return []
    opening = so_far[count:]
    return [so_far[at + size - 1] for at in range(count) if so_far[at : at + size - 1] == opening]
