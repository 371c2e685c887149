"""A predictor whose outputs do not give its loss, so that scoring takes a second pass."""

from typing import Any

import numpy as np

from tfbert._data.batching.batch import Batch
from tfbert._data.batching.plan import make_plan
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._engine.arithmetic_choice import uncompiled, with_arithmetic
from tfbert._engine.predictor import Predictor
from tfbert._engine.runtime import Runtime
from tfbert._models.losses import SummedLoss
from tfbert._models.network import Network
from tfbert._tasks.preprocessor import Preprocessor
from tfbert._tasks.task import Task


class TwoPassPredictor(Predictor):
    def __init__(
        self, model: Network, runtime: Runtime, most_tokens: int, preprocessor: Preprocessor
    ) -> None:
        super().__init__(model, runtime, most_tokens)
        self._max_length = preprocessor.max_length
        self._loss_program = runtime.function(with_arithmetic(runtime, self._batch_loss))

    def summed_loss(self, task: Task, split: TokenizedSplit, outputs: np.ndarray) -> SummedLoss:
        sizes = split.sizes(multiple=8)
        batch_size = int(np.clip(self._most_tokens // 2 // sizes.totals.mean(), 1, len(split)))
        plan = make_plan("pack", sizes, batch_size, self._max_length, seed=0)
        epoch = plan.epoch(0)
        repays_compiling = self._runtime.xla == "on" or sizes.totals.sum() >= self.patience
        program = (
            self._loss_program if repays_compiling else uncompiled(self._runtime, self._batch_loss)
        )
        sums = np.zeros(2)
        for index in range(len(epoch.examples)):
            batch, targets = self._on_device(split.batch(epoch.step(index)))
            sums += self._runtime.call(program, batch, targets)
        return SummedLoss(*sums.tolist())

    def _batch_loss(self, batch: Batch, targets: Any) -> SummedLoss:
        return self._model.summed_loss(batch, self._model(batch).logits, targets)
