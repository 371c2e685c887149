"""A predictor for heads that give logits at every token."""

from typing import Any

import numpy as np

from tfbert._data.batching.batch import FILLER
from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.examples import objects
from tfbert._engine.prediction.predictor import Finished, Predictor


class TokenPredictor(Predictor):
    """Gives each text an array with a row of logits for each of its tokens.

    If the tokens say where words begin, it has a row for each word instead.
    """

    def _empty_outputs(self, count: int) -> np.ndarray:
        return np.empty(count, object)

    def _join_windows(self, outputs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        by_text = np.split(outputs, np.cumsum(counts)[:-1])
        return objects([np.concatenate(list(windows)) for windows in by_text])

    def _by_example(self, tokens: Tokens) -> Finished:
        for step, logits in self._results(tokens):
            self._require_finite(logits)
            is_real = step.examples != FILLER
            examples = step.examples[is_real]
            outputs = []
            for example, place in zip(examples, step.starts[is_real], strict=True):
                length = tokens.lengths[example]
                in_tokens = slice(tokens.starts[example], tokens.starts[example] + length)
                outputs.append(self._output(logits[place : place + length], tokens, in_tokens))
            yield examples, objects(outputs)

    def _output(self, logits: np.ndarray, tokens: Tokens, own: slice) -> Any:
        """Return one text's output from its logits. Its tokens are `tokens.ids[own]`."""
        return logits.copy() if tokens.words is None else logits[tokens.words[own]]
