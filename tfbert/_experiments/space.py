"""A sweep's search space: the settings that are fixed, and the values to try for the others."""

import json
import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from tfbert._base.errors import TfbertError
from tfbert._config.config_files import make_config, read_settings
from tfbert._config.run_config import DEFAULTS, RULES, checked, refuse_unknown
from tfbert._settings.rules import SWITCH, whole
from tfbert._settings.shared import LOGGING, MEMORY

_SWEEP_OPTIONS = {"trials": whole(least=1), "prune": SWITCH}
_LARGEST_GRID = 10_000
_NOT_SWEEPABLE = ("metric", "eval", "holdout")  # trials must be scored alike

SettingValues = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Space:
    fixed: SettingValues
    choices: dict[str, list[Any]]
    ranges: dict[str, dict[str, Any]]  # each with low, high and log
    seeds: list[int]
    trials: int | None  # how many combinations a search draws; None for a grid
    prunes: bool

    @property
    def grid(self) -> list[SettingValues]:
        """Every combination of the choices."""
        combinations = product(*self.choices.values())
        return [dict(zip(self.choices, values, strict=True)) for values in combinations]

    @property
    def identity(self) -> dict[str, Any]:
        """What a resumed sweep may not change. It may get more seeds and trials."""
        may_change = (*LOGGING, *MEMORY)
        fixed = {name: value for name, value in self.fixed.items() if name not in may_change}
        search = "grid" if self.trials is None else "Optuna"
        identity = fixed | self.choices | self.ranges | {"search": search}
        # Tuples become lists, as they are in the stored copy that this is compared with.
        return json.loads(json.dumps(identity))


def read_space(file: str, flags: SettingValues) -> Space:
    """Read a config with a sweep section. A flag fixes its setting, even one that is swept."""
    in_file = read_settings(file, extra=("sweep",))
    swept = _sweep_section(in_file.pop("sweep", None), file)
    options = {}
    for name, rule in _SWEEP_OPTIONS.items():
        if name in swept:
            options[name] = rule.check(name, swept.pop(name))
    trials = options.get("trials")
    is_search = trials is not None

    given = in_file | flags
    fixed = {name: checked(name, value) for name, value in given.items() if value is not None}
    choices = {}
    ranges = {}
    for name, values in swept.items():
        if name in flags:
            continue
        if name in _NOT_SWEEPABLE:
            raise TfbertError(
                f"{name} cannot be swept, since the scores would not compare. Give it one value."
            )
        if isinstance(values, dict):
            ranges[name] = _checked_range(name, values, is_search)
        else:
            choices[name] = _checked_choices(name, values)
        fixed.pop(name, None)

    fixed_seed = fixed.pop("seed", None)
    given_seeds = choices.pop("seed", [fixed_seed])
    seeds = [DEFAULTS["seed"] if seed is None else seed for seed in given_seeds]
    space = Space(
        fixed=fixed,
        choices=choices,
        ranges=ranges,
        seeds=list(dict.fromkeys(seeds)),
        trials=trials,
        prunes=options.get("prune", is_search),
    )
    _require_valid_trials(space)
    return space


def _sweep_section(section: object, file: str) -> dict[str, Any]:
    if not (section and isinstance(section, dict)):
        raise TfbertError(
            f"{file} has nothing to sweep. Add a line such as "
            "'sweep: {learning_rate: [2e-5, 5e-5], seed: [1, 2]}'."
        )
    swept = {str(name).replace("-", "_"): values for name, values in section.items()}
    refuse_unknown(swept, [*RULES, *_SWEEP_OPTIONS], f" in the sweep of {file}")
    return swept


def _checked_choices(name: str, given: object) -> list[Any]:
    """Return the distinct values to try. None among them leaves the setting at its default."""
    if not (given and isinstance(given, list)):
        raise TfbertError(f"the sweep's {name} is {given!r}; give a list of values to try.")
    values = [None if value is None else checked(name, value) for value in given]
    return list(dict.fromkeys(values))


def _checked_range(name: str, given: dict[str, Any], is_search: bool) -> dict[str, Any]:
    if name == "seed" or RULES[name].kind != "number":
        raise TfbertError(f"the sweep's {name} cannot be a range. Give a list of values to try.")
    if not is_search:
        raise TfbertError(
            f"a grid cannot hold the range of {name}. Give a list, or add trials: 20."
        )
    log = given.get("log", False)
    if given.keys() - {"log"} != {"low", "high"} or not isinstance(log, bool):
        raise TfbertError(f"give the range of {name} as {{low: X, high: Y}}, or with log: true.")
    low = checked(name, given["low"])
    high = checked(name, given["high"])
    if not low < high or (log and low == 0):
        raise TfbertError(f"the range of {name} is empty or, with log, starts at 0. Raise an end.")
    return {"low": low, "high": high, "log": log}


def _require_valid_trials(space: Space) -> None:
    """Check every combination of a grid, or one of a search, before any trial starts."""
    if space.trials:
        example = {name: values[0] for name, values in space.choices.items()}
        example |= {name: bounds["low"] for name, bounds in space.ranges.items()}
        combinations = [example]
    else:
        count = math.prod(len(values) for values in space.choices.values())
        if count > _LARGEST_GRID:
            raise TfbertError(
                f"the grid has {count:,} settings. Add trials: 20, to search among them."
            )
        combinations = space.grid
    for settings in combinations:
        config = make_config(None, space.fixed | settings)
        if not (config.eval or config.holdout):
            raise TfbertError("a sweep needs scores; give eval, or a holdout above 0.")
