"""The likeliest tokens for each mask in a text."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfbert._data.batching.batch import FILLER, Batch
from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.examples import objects
from tfbert._engine.kernels.choice import uncompiled
from tfbert._engine.prediction.predictor import Advance, Finished
from tfbert._engine.prediction.two_passes import TwoPassPredictor
from tfbert._tasks.mlm.labels import FILLS_IN_A_RECORD, Fills
from tfbert._tasks.mlm.preprocessor import MaskingPreprocessor

_CANDIDATES = 100


class FillPredictor(TwoPassPredictor):
    """Only the encoder is compiled, since the number of masks varies."""

    _preprocessor: MaskingPreprocessor

    def _outputs(self, tokens: Tokens, advance: Advance) -> np.ndarray:
        outputs = objects([Fills([])] * len(tokens))
        mask_id = self._preprocessor.masking.mask_id
        masked = [row for row in range(len(tokens)) if mask_id in tokens.of(row)]
        if len(masked) < len(tokens):
            advance(len(tokens) - len(masked))
        if masked:
            outputs[masked] = super()._outputs(tokens.take(np.array(masked)), advance)
        return outputs

    def _empty_outputs(self, count: int) -> np.ndarray:
        return np.empty(count, object)

    def _forward(self, batch: Batch) -> tf.Tensor:
        return self._model.encoder(batch)

    def _by_example(self, tokens: Tokens) -> Finished:
        mask_id = self._preprocessor.masking.mask_id
        for step, hidden in self._results(tokens):
            is_real = step.examples != FILLER
            examples = step.examples[is_real]
            places = [
                start + np.flatnonzero(tokens.of(example) == mask_id)
                for example, start in zip(examples, step.starts[is_real], strict=True)
            ]
            ids, scores = self._best_tokens(hidden[np.concatenate(places)])
            ends = np.cumsum(list(map(len, places)))[:-1]
            by_text = zip(np.split(ids, ends), np.split(scores, ends), strict=True)
            yield examples, objects([self._fills(*own) for own in by_text])

    def _best_tokens(self, hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self._runtime.scope():
            logits = uncompiled(self._runtime, self._model.logits_of)(tf.constant(hidden))
            scores, ids = tf.math.top_k(tf.nn.softmax(logits), min(_CANDIDATES, logits.shape[1]))
        self._require_finite(scores.numpy())
        return ids.numpy(), scores.numpy()

    def _fills(self, ids: np.ndarray, scores: np.ndarray) -> Fills:
        best = slice(FILLS_IN_A_RECORD)
        by_mask = zip(ids[:, best].tolist(), scores[:, best].tolist(), strict=True)
        return Fills([list(map(self._fill, *own)) for own in by_mask], tuple(ids), tuple(scores))

    def _fill(self, token_id: int, score: float) -> dict[str, Any]:
        return {"token": self._preprocessor.spelled(token_id).strip(), "score": score}
