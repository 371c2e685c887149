"""An answer for each question, from the logits of its windows."""

import numpy as np

from tfbert._data.batching.tokens import Tokens
from tfbert._engine.prediction.predictor import Advance
from tfbert._engine.prediction.token_predictor import TokenPredictor
from tfbert._tasks.qa.preprocessor import QuestionPreprocessor
from tfbert._tasks.qa.spans import WindowResult, best_answer, window_result


class AnswerPredictor(TokenPredictor):
    _preprocessor: QuestionPreprocessor

    def _outputs(self, tokens: Tokens, advance: Advance) -> np.ndarray:
        found = super()._outputs(tokens, advance)
        return found if tokens.window else self._join_windows(found, np.ones(len(found), int))

    def _join_windows(self, outputs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        by_question = np.split(outputs, np.cumsum(counts)[:-1])
        allows_no_answer = self._preprocessor.allow_no_answer
        answers = [best_answer(list(windows), allows_no_answer) for windows in by_question]
        return np.array(answers, np.float32)

    def _output(self, logits: np.ndarray, tokens: Tokens, own: slice) -> WindowResult:
        assert tokens.offset_mapping is not None
        return window_result(
            logits, tokens.offset_mapping[own], self._preprocessor.max_answer_length
        )
