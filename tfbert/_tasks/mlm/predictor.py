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
from tfbert._tasks.mlm.labels import Fills
from tfbert._tasks.mlm.preprocessor import MaskingPreprocessor

_BEST = 5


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
            fills = iter(self._best_tokens(hidden[np.concatenate(places)]))
            yield examples, objects([Fills([next(fills) for _ in own]) for own in places])

    def _best_tokens(self, hidden: np.ndarray) -> list[list[dict[str, Any]]]:
        with self._runtime.scope():
            logits = uncompiled(self._runtime, self._model.logits_of)(tf.constant(hidden))
            scores, ids = (each.numpy() for each in tf.math.top_k(tf.nn.softmax(logits), _BEST))
        self._require_finite(scores)
        return [list(map(self._fill, *own)) for own in zip(ids, scores, strict=True)]

    def _fill(self, token_id: np.integer, score: np.floating) -> dict[str, Any]:
        token = self._preprocessor.tokenizer.decode([int(token_id)], skip_special_tokens=False)
        return {"token": token.strip(), "score": float(score)}
