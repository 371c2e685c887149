"""A sweep's state, kept in an Optuna store.

One of our trials is a run: a combination of settings with one seed. One of Optuna's trials is an
attempt at such a run, and a run that failed may get another attempt.
"""

import json
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from tfbert._experiments.space import SettingValues, Space
from tfbert._tasks.registry import is_lower_better

_RANDOM_STARTUP_TRIALS = 5
_TRIALS_BEFORE_PRUNING = 3
_MOST_DRAWS = 20  # for each distinct combination; by then a small space is used up

# An attempt's stored attributes.
_QUEUED_SEED = "planned"  # absent if the sampler drew the attempt
_SEED = "seed"  # absent until the attempt has begun, and in a draw that repeats an earlier one
_ERROR = "error"


@dataclass(frozen=True)
class Trial:
    name: str  # of its folder
    values: SettingValues
    seed: int
    state: str
    score: float | None
    error: str | None


class Study:
    """Chooses each next trial, and records how it ends. One trial is open at a time."""

    def __init__(self, space: Space, url: str, name: str) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space = space
        self._storage = optuna.storages.RDBStorage(url)
        self._study = optuna.create_study(
            storage=self._storage,
            study_name=name,
            direction="minimize" if is_lower_better(space.fixed.get("metric", "")) else "maximize",
            pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING),
            load_if_exists=True,
        )
        # What failed under an earlier command gets another try, since its cause may be repaired.
        failed = self._study.get_trials(states=[TrialState.FAIL])
        self._to_retry = {attempt.number for attempt in failed}
        self._current: Any = None  # the open attempt

    @property
    def trials(self) -> list[Trial]:
        """Every trial that has begun, as its last attempt left it."""
        attempts = self._last_attempts().values()
        return [self._as_trial(number, attempt) for number, attempt in enumerate(attempts, start=1)]

    def begin(self) -> Trial | None:
        """Open the next trial: one that was interrupted, or else a new one. None at the end."""
        while True:
            attempt = self._interrupted_attempt() or self._new_attempt()
            if attempt is None:
                return None
            self._suggest_values(attempt)
            seed = attempt.user_attrs.get(_QUEUED_SEED, self._space.seeds[0])
            key = _run_key(attempt.params, seed)
            earlier = self._last_attempts().get(key)
            if earlier and earlier.number != attempt.number and not self._needs_attempt(earlier):
                # The sampler has drawn these values again, so it gets the result that is known.
                score = earlier.value if earlier.state == TrialState.COMPLETE else None
                self._study.tell(attempt, score, earlier.state)
                continue
            attempt.set_user_attr(_SEED, seed)
            self._current = attempt
            index = list(self._last_attempts()).index(key)
            return self.trials[index]

    def should_prune(self, epoch: int, score: float) -> bool:
        """Record an epoch's score, and return whether to end the open trial early.

        Only a combination's first seed is pruned, so that a mean is never of the lucky seeds alone.
        """
        if epoch not in self._study.trials[self._current.number].intermediate_values:
            self._current.report(score, epoch)
        is_first_seed = self._current.user_attrs[_SEED] == self._space.seeds[0]
        return self._space.prunes and is_first_seed and self._current.should_prune()

    def complete(self, score: float) -> None:
        self._study.tell(self._current, score, TrialState.COMPLETE)

    def prune(self) -> None:
        self._study.tell(self._current, state=TrialState.PRUNED)

    def fail(self, error: str) -> None:
        self._current.set_user_attr(_ERROR, error)
        self._study.tell(self._current, state=TrialState.FAIL)

    def _last_attempts(self) -> dict[str, FrozenTrial]:
        """Return the last attempt at each run, in the order in which the runs first began."""
        begun = [attempt for attempt in self._study.trials if _SEED in attempt.user_attrs]
        return {_run_key(attempt.params, attempt.user_attrs[_SEED]): attempt for attempt in begun}

    def _needs_attempt(self, last_attempt: FrozenTrial | None) -> bool:
        return last_attempt is None or last_attempt.number in self._to_retry

    def _interrupted_attempt(self) -> optuna.Trial | None:
        """Return an attempt that an earlier command left running or queued."""
        running = self._study.get_trials(states=[TrialState.RUNNING])
        if running:
            study_id = self._storage.get_study_id_from_name(self._study.study_name)
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(
                study_id, running[0].number
            )
            return optuna.Trial(self._study, trial_id)
        if self._study.get_trials(states=[TrialState.WAITING]):
            return self._study.ask()
        return None

    def _new_attempt(self) -> optuna.Trial | None:
        """Return the next seed of a known combination, or else a new draw of a search."""
        last_attempts = self._last_attempts()
        if self._space.trials:
            combinations = [attempt.params for attempt in last_attempts.values()]
        else:
            combinations = [_as_params(settings) for settings in self._space.grid]
        for params in combinations:
            for seed in self._space.seeds:
                last_attempt: Any = last_attempts.get(_run_key(params, seed))
                if self._needs_attempt(last_attempt):
                    self._study.enqueue_trial(params, {_QUEUED_SEED: seed})
                    return self._study.ask()
                if last_attempt.state == TrialState.PRUNED:
                    break
        distinct = {json.dumps(params, sort_keys=True) for params in combinations}
        return self._draw(len(distinct))

    def _draw(self, combinations_tried: int) -> optuna.Trial | None:
        """Draw a combination, unless this is a grid or the search has tried enough."""
        if not self._space.trials or combinations_tried >= self._space.trials:
            return None
        attempts = self._study.trials
        draws = [attempt for attempt in attempts if _QUEUED_SEED not in attempt.user_attrs]
        if combinations_tried and len(draws) >= _MOST_DRAWS * combinations_tried:
            return None
        # A seed for each draw, so that a resumed search draws what an unbroken one would.
        seed = len(attempts)
        last_draw_was_repeat = bool(draws) and _SEED not in draws[-1].user_attrs
        if last_draw_was_repeat:  # TPE would come to the same values again
            self._study.sampler = optuna.samplers.RandomSampler(seed)
        else:
            self._study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_STARTUP_TRIALS, seed=seed
            )
        return self._study.ask()

    def _suggest_values(self, attempt: optuna.Trial) -> None:
        """Fill in an attempt's parameters. Values that are queued or stored already stay."""
        for name, choices in self._space.choices.items():
            attempt.suggest_categorical(name, [_as_param(choice) for choice in choices])
        for name, bounds in self._space.ranges.items():
            if type(bounds["low"]) is int:
                attempt.suggest_int(name, **bounds)
            else:
                attempt.suggest_float(name, **bounds)

    def _as_trial(self, number: int, attempt: FrozenTrial) -> Trial:
        return Trial(
            name=f"trial-{number:03d}",
            values={name: self._as_value(name, param) for name, param in attempt.params.items()},
            seed=attempt.user_attrs[_SEED],
            state="failed" if attempt.state == TrialState.FAIL else attempt.state.name.lower(),
            score=attempt.value,
            error=attempt.user_attrs.get(_ERROR),
        )

    def _as_value(self, name: str, param: Any) -> Any:
        """Return the setting's value that Optuna stores as `param`."""
        if name not in self._space.choices:
            return param
        return next(choice for choice in self._space.choices[name] if _as_param(choice) == param)


def _as_param(value: Any) -> Any:
    """Return a setting's value in a form that Optuna can store, which a list is not."""
    return json.dumps(value) if isinstance(value, tuple) else value


def _as_params(settings: SettingValues) -> dict[str, Any]:
    return {name: _as_param(value) for name, value in settings.items()}


def _run_key(params: dict[str, Any], seed: int) -> str:
    return json.dumps([params, seed], sort_keys=True)
