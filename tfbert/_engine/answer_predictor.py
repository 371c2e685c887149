"""An answer for each question, from the logits of its windows."""

import numpy as np

from tfbert._data.batching.batch import FILLER
from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.examples import objects
from tfbert._engine.predictor import Advance, Finished, Predictor
from tfbert._engine.runtime import Runtime
from tfbert._models.network import Network
from tfbert._tasks.preprocessor import Preprocessor
from tfbert._tasks.qa.spans import best_answer, window_result


class AnswerPredictor(Predictor):
    def __init__(
        self, model: Network, runtime: Runtime, most_tokens: int, preprocessor: Preprocessor
    ) -> None:
        super().__init__(model, runtime, most_tokens)
        self._most_answer_tokens = preprocessor.max_answer_length or 1
        self._allows_no_answer = bool(preprocessor.allow_no_answer)

    @classmethod
    def create(
        cls, model: Network, runtime: Runtime, most_tokens: int, preprocessor: Preprocessor
    ) -> Predictor:
        return cls(model, runtime, most_tokens, preprocessor)

    def _outputs(self, tokens: Tokens, advance: Advance) -> np.ndarray:
        found = super()._outputs(tokens, advance)
        return found if tokens.window else self._join_windows(found, np.ones(len(found), int))

    def _empty_outputs(self, count: int) -> np.ndarray:
        return np.empty(count, object)

    def _join_windows(self, outputs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        by_question = np.split(outputs, np.cumsum(counts)[:-1])
        answers = [best_answer(list(windows), self._allows_no_answer) for windows in by_question]
        return np.array(answers, np.float32)

    def _by_example(self, tokens: Tokens) -> Finished:
        assert tokens.notes is not None
        for step, logits in self._results(tokens):
            self._require_finite(logits)
            is_real = step.examples != FILLER
            results = []
            for window, place in zip(step.examples[is_real], step.starts[is_real], strict=True):
                length = tokens.lengths[window]
                notes = tokens.notes[tokens.starts[window] :][:length]
                own = logits[place : place + length]
                results.append(window_result(own, notes, self._most_answer_tokens))
            yield step.examples[is_real], objects(results)
