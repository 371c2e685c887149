"""A run's scores on its eval set, of which every replica predicts a share."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from tfbert._base.workers import Workers
from tfbert._engine.build import load_network
from tfbert._engine.prediction.predictor import Advance, Predictor, PredictorOptions
from tfbert._engine.training.trainer import Trainer
from tfbert._families.weights import to_ours
from tfbert._inference.scoring import LossSum, loss_sum, scores_from
from tfbert._models.network import Network


class _Share(NamedTuple):
    """One replica's results."""

    outputs: np.ndarray
    loss: LossSum
    predictor_state: list[Any]


class Scorer:
    def __init__(self, trainer: Trainer, workers: Workers) -> None:
        job = trainer.job
        self._trainer = trainer
        self._workers = workers
        self._copies: list[Network] = []  # of the model, with cast kernels
        predictor_type = resolve_name(job.spec.task.predictor)
        options = PredictorOptions(most_tokens=trainer.memory.scoring_tokens)
        self._predictors: list[Predictor] = []  # one for each of this process's replicas
        for replica in trainer.replicas:
            model = replica.model
            runtime = replica.runtime
            if job.eval and predictor_type.wants_cast_kernels:
                with runtime.scope():
                    model = load_network(job.spec, trainer.tensors(), runtime.precision)
                self._copies.append(model)
            self._predictors.append(predictor_type(model, runtime, job.preprocessor, options))
        self._all_replicas = range(trainer.memory.replicas)
        first = workers.rank * len(self._predictors)
        self._own_replicas = range(first, first + len(self._predictors))
        self.state: list[Any] = []  # of every replica's predictor, after the last scoring

    @property
    def predictor(self) -> Predictor:
        """The first device's."""
        return self._predictors[0]

    @property
    def own_rows(self) -> int:
        return sum(len(self._rows(replica)) for replica in self._own_replicas)

    def restore(self, state: list[Any]) -> None:
        if len(state) == len(self._all_replicas):
            self.state = state
            for predictor, replica in zip(self._predictors, self._own_replicas, strict=True):
                predictor.restore(state[replica])

    def scores(self, advance: Advance) -> tuple[dict[str, Any], np.ndarray]:
        """Return the scores, and the outputs that they come from."""
        job = self._trainer.job
        assert job.eval
        for model in self._copies:
            model.load(to_ours(job.spec.rows, self._trainer.tensors()))
        shares = self._with_other_workers(self._own_shares(advance))
        self.state = [share.predictor_state for share in shares]
        rows = np.concatenate([self._rows(replica) for replica in self._all_replicas])
        outputs = np.concatenate([share.outputs for share in shares if len(share.outputs)])
        outputs = outputs[np.argsort(rows)]
        loss = np.sum([share.loss for share in shares], axis=0).tolist()
        scores = scores_from(job.scored_task, job.eval, outputs, loss)
        if job.code.metrics:
            scores |= job.code.scores(*job.spec.task.labels.loss_rows(outputs, job.eval.targets))
        return self._workers.from_chief(scores), outputs

    def _rows(self, replica: int) -> np.ndarray:
        return np.arange(replica, len(self._trainer.job.eval or ()), len(self._all_replicas))

    def _own_shares(self, advance: Advance) -> list[_Share]:
        predict = partial(self._share, advance=advance)
        if len(self._predictors) == 1:  # on this thread, where a signal can stop it
            return [predict(self._predictors[0], self._own_replicas[0])]
        with ThreadPoolExecutor(len(self._predictors)) as pool:
            return list(pool.map(predict, self._predictors, self._own_replicas))

    def _share(self, predictor: Predictor, replica: int, advance: Advance) -> _Share:
        job = self._trainer.job
        assert job.eval
        split = job.eval.take(self._rows(replica))
        if not len(split):
            return _Share(np.empty(0), (0.0, 0.0), predictor.state)
        outputs = predictor.outputs(split.tokens, advance)
        loss = loss_sum(job.scored_task, predictor, split, outputs)
        return _Share(outputs, loss, predictor.state)

    def _with_other_workers(self, own: list[_Share]) -> list[_Share]:
        if self._workers.count == 1:
            return own
        labels = self._trainer.job.spec.task.labels
        sent = [(labels.to_json(outputs), loss, state) for outputs, loss, state in own]
        return [
            _Share(labels.from_json(outputs), loss, state)
            for of_worker in self._workers.gather(sent)
            for outputs, loss, state in of_worker
        ]
