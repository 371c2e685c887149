"""A run's scores on its eval set, of which every replica predicts a share."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tfbert._base.workers import Workers
from tfbert._engine.generator import predictor_for
from tfbert._engine.predictor import scores_from
from tfbert._engine.trainer import Trainer
from tfbert._families.family import to_ours
from tfbert._models.build import load_network


class Scorer:
    def __init__(self, trainer: Trainer, workers: Workers) -> None:
        self._trainer, self._workers, job = trainer, workers, trainer.job
        self._copies, self._predictors = [], []
        for replica in trainer.replicas:
            model, runtime = replica.model, replica.runtime
            if job.eval and model.kind == "target":  # else every token would cast every kernel
                with runtime.scope():
                    model = load_network(job.spec, trainer.tensors(), runtime.precision)
                self._copies.append(model)
            tokens = trainer.memory.scoring_tokens
            self._predictors.append(predictor_for(model, runtime, tokens, job.preprocessor))
        self._count, self._first = trainer.memory.replicas, workers.rank * len(self._predictors)
        self.state: list[Any] = []  # of every replica's predictor, after the last scoring

    @property
    def own_rows(self) -> int:
        return sum(len(self._rows(self._first + i)) for i in range(len(self._predictors)))

    def restore(self, state: list[Any]) -> None:
        if len(state) == self._count:
            self.state = state
            for predictor, own in zip(self._predictors, state[self._first :], strict=False):
                predictor.restore(own)

    def scores(self, advance: Callable[[int], None]) -> tuple[dict[str, Any], np.ndarray]:
        """With the results that they come from."""
        job, local = self._trainer.job, range(len(self._predictors))
        assert job.eval
        for model in self._copies:
            model.load(to_ours(job.spec.rows, self._trainer.tensors()))
        with ThreadPoolExecutor(len(local)) as pool:
            shares = list(
                (pool.map if local[1:] else map)(lambda i: self._share(i, advance), local)
            )
        if self._workers.count > 1:
            task = job.spec.task
            sent = [(task.as_lists(results), *rest) for results, *rest in shares]
            got = (share for some in self._workers.gather(sent) for share in some)
            shares = [(task.from_lists(results), sums, state) for results, sums, state in got]
        results, sums, states = zip(*shares, strict=True)
        order = np.argsort(np.concatenate([self._rows(i) for i in range(self._count)]))
        self.state, joined = list(states), np.concatenate([r for r in results if len(r)])[order]
        scores = scores_from(job.spec.task, job.eval, joined, np.sum(sums, axis=0).tolist())
        return self._workers.from_chief(scores), joined

    def _rows(self, replica: int) -> np.ndarray:
        return np.arange(replica, len(self._trainer.job.eval or ()), self._count)

    def _share(self, local: int, advance: Callable[[int], None]) -> tuple[Any, ...]:
        job, predictor = self._trainer.job, self._predictors[local]
        if not (job.eval and len(part := job.eval.take(self._rows(self._first + local)))):
            return np.empty(0), [0.0, 0.0], predictor.state
        results = predictor.logits(part.tokens, advance)
        return results, predictor.loss_sums(job.spec.task, part, results), predictor.state
