"""A sweep's state, in an Optuna store. Each of Optuna's trials is one attempt at a run."""

import json
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from tfbert._experiments.space import Space, Values
from tfbert._tasks.base import is_lower_better

_AT_RANDOM, _FINISHED_BEFORE_PRUNING = 5, 3
_MOST_DRAWS = 20  # for each distinct setting; by then a small space is used up


@dataclass(frozen=True)
class Trial:
    name: str  # of its folder
    values: Values
    seed: int
    state: str
    score: float | None
    error: str | None


class Study:
    def __init__(self, space: Space, url: str, name: str) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space, self._storage = space, optuna.storages.RDBStorage(url)
        self._study = optuna.create_study(
            storage=self._storage,
            study_name=name,
            direction="minimize" if is_lower_better(space.base.get("metric", "")) else "maximize",
            pruner=optuna.pruners.MedianPruner(_FINISHED_BEFORE_PRUNING),
            load_if_exists=True,
        )
        # What failed under an earlier command gets another try, since its cause may be mended.
        self._forgiven = {t.number for t in self._study.get_trials(states=[TrialState.FAIL])}
        self._open: Any = None

    @property
    def trials(self) -> list[Trial]:
        """The last attempt at each run."""
        return [
            Trial(
                f"trial-{number:03d}",
                {name: self._value(name, given) for name, given in trial.params.items()},
                trial.user_attrs["seed"],
                trial.state.name.lower().replace("fail", "failed"),
                trial.value,
                trial.user_attrs.get("error"),
            )
            for number, trial in enumerate(self._attempts().values(), start=1)
        ]

    def begin(self) -> Trial | None:
        """The run to work on: one that was cut off, or else a new one."""
        while trial := self._unfinished() or self._new():
            for name, choices in self._space.choices.items():
                trial.suggest_categorical(name, list(map(_param, choices)))
            for name, ends in self._space.ranges.items():
                is_whole = type(ends["low"]) is int
                (trial.suggest_int if is_whole else trial.suggest_float)(name, **ends)
            key = _key(trial.params, seed := trial.user_attrs.get("planned", self._space.seeds[0]))
            before = self._attempts().get(key)
            if before and before.number != trial.number and before.number not in self._forgiven:
                # A search has drawn these values again.
                is_whole = before.state == TrialState.COMPLETE
                self._study.tell(trial, before.value if is_whole else None, before.state)
                continue
            trial.set_user_attr("seed", seed)
            self._open = trial
            return self.trials[list(self._attempts()).index(key)]
        return None

    def should_prune(self, epoch: int, score: float) -> bool:
        """Only a setting's first seed is judged, so that a mean is never of the lucky ones."""
        if epoch not in self._study.trials[self._open.number].intermediate_values:
            self._open.report(score, epoch)
        is_first = self._open.user_attrs["seed"] == self._space.seeds[0]
        return self._space.prunes and is_first and self._open.should_prune()

    def end(self, score: float | None = None, error: str | None = None) -> None:
        """With neither, the run was pruned."""
        if error:
            self._open.set_user_attr("error", error)
        state = TrialState.PRUNED if score is None else TrialState.COMPLETE
        self._study.tell(self._open, score, TrialState.FAIL if error else state)

    def _attempts(self) -> dict[str, FrozenTrial]:
        begun = (trial for trial in self._study.trials if "seed" in trial.user_attrs)
        return {_key(trial.params, trial.user_attrs["seed"]): trial for trial in begun}

    def _unfinished(self) -> optuna.Trial | None:
        for trial in self._study.get_trials(states=[TrialState.RUNNING]):
            study = self._storage.get_study_id_from_name(self._study.study_name)
            number = self._storage.get_trial_id_from_study_id_trial_number(study, trial.number)
            return optuna.Trial(self._study, number)
        return self._study.ask() if self._study.get_trials(states=[TrialState.WAITING]) else None

    def _new(self) -> optuna.Trial | None:
        space, attempts, trials = self._space, self._attempts(), self._study.trials
        settings = [trial.params for trial in attempts.values()]
        if not space.trials:
            settings = [{name: _param(value) for name, value in row.items()} for row in space.grid]
        for params in settings:
            for seed in space.seeds:
                before = attempts.get(_key(params, seed))
                if not before or before.number in self._forgiven:
                    self._study.enqueue_trial(params, {"planned": seed})
                    return self._study.ask()
                if before.state == TrialState.PRUNED:
                    break
        drawn = [trial for trial in trials if "planned" not in trial.user_attrs]
        distinct = {_key(params, 0) for params in settings}
        if len(distinct) >= (space.trials or 0) or len(drawn) >= _MOST_DRAWS * len(distinct) > 0:
            return None
        # A seed for each draw, so that a resumed search draws what an unbroken one would.
        seed = len(trials)
        self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=_AT_RANDOM, seed=seed)
        if drawn and "seed" not in drawn[-1].user_attrs:  # TPE would come to the same values again
            self._study.sampler = optuna.samplers.RandomSampler(seed)
        return self._study.ask()

    def _value(self, name: str, param: Any) -> Any:
        choices = self._space.choices.get(name, [param])
        return next(choice for choice in choices if _param(choice) == param)


def _param(value: Any) -> Any:
    """Optuna stores no lists."""
    return json.dumps(value) if isinstance(value, tuple) else value


def _key(params: Values, seed: int) -> str:
    return json.dumps([params, seed], sort_keys=True)
