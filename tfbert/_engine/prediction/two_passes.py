"""A predictor whose outputs do not give its loss, so that scoring takes a second pass."""

from functools import cached_property
from typing import Any

import numpy as np

from tfbert._contracts.labels import Labels
from tfbert._data.batching.batch import Batch
from tfbert._data.batching.plan import make_plan
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._engine.kernels.choice import uncompiled, with_kernels
from tfbert._engine.prediction.predictor import Predictor
from tfbert._models.losses import SummedLoss


class TwoPassPredictor(Predictor):
    @cached_property
    def _loss_program(self) -> Any:
        return self._runtime.function(with_kernels(self._runtime, self._batch_loss))

    def summed_loss(self, split: TokenizedSplit, outputs: np.ndarray, labels: Labels) -> SummedLoss:
        sizes = split.sizes(multiple=8)
        batch_size = int(np.clip(self._most_tokens // 2 // sizes.totals.mean(), 1, len(split)))
        plan = make_plan("pack", sizes, batch_size, self._preprocessor.max_length, seed=0)
        epoch = plan.epoch(0)
        program = self._loss_program
        if self._runtime.xla != "on" and sizes.totals.sum() < self._options.compile_threshold:
            program = uncompiled(self._runtime, self._batch_loss)
        sums = np.zeros(2)
        for index in range(len(epoch.examples)):
            batch, targets = self._on_device(split.batch(epoch.step(index)))
            sums += self._runtime.call(program, batch, targets)
        return SummedLoss(*sums.tolist())

    def _batch_loss(self, batch: Batch, targets: Any) -> SummedLoss:
        return self._model.summed_loss(batch, self._model(batch).logits, targets)
