"""A sweep's config: the settings that stay, and the values to try for the others."""

import json
import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from tfbert._base.errors import TfbertError
from tfbert._config.run_config import (
    DEFAULTS,
    FITTING,
    LOGGING,
    RULES,
    Rule,
    checked,
    make_config,
    read_settings,
    refuse_unknown,
)

_OPTIONS = {"trials": Rule("", "whole", least=1), "prune": Rule("", "switch")}
_MOST_IN_A_GRID = 10_000
_FIXED = ("metric", "eval", "holdout")  # trials must be scored alike

Values = dict[str, Any]


@dataclass(frozen=True)
class Space:
    base: Values
    choices: dict[str, list[Any]]
    ranges: dict[str, Values]  # each with low, high and log
    seeds: list[int]
    trials: int | None  # how many settings a search draws; None for a grid
    prunes: bool

    @property
    def grid(self) -> list[Values]:
        combinations = product(*self.choices.values())
        return [dict(zip(self.choices, values, strict=True)) for values in combinations]

    @property
    def identity(self) -> Values:
        """What a resumed sweep may not change. It may get more seeds and trials."""
        search = {"search": "grid" if self.trials is None else "Optuna"}
        base = {name: v for name, v in self.base.items() if name not in (*LOGGING, *FITTING)}
        return json.loads(json.dumps(base | self.choices | self.ranges | search))


def read_space(file: str, flags: Values) -> Space:
    """A flag fixes its setting, even one that the file sweeps."""
    base = read_settings(file, extra=("sweep",))
    section = base.pop("sweep", None)
    if not (section and isinstance(section, dict)):
        raise TfbertError(
            f"{file} has nothing to sweep. Add a line such as "
            "'sweep: {learning_rate: [2e-5, 5e-5], seed: [1, 2]}'."
        )
    section = {str(name).replace("-", "_"): value for name, value in section.items()}
    refuse_unknown(section, [*RULES, *_OPTIONS], f" in the sweep of {file}")
    options = {n: rule.check(n, section.pop(n)) for n, rule in _OPTIONS.items() if n in section}
    base = {name: checked(name, v) for name, v in (base | flags).items() if v is not None}
    choices, ranges = {}, {}
    for name in (name for name in section if name not in flags):
        if name in _FIXED:
            raise TfbertError(
                f"{name} cannot be swept, since the scores would not compare. Fix it."
            )
        if isinstance(given := section[name], dict):
            ranges[name] = _range(name, given, is_search="trials" in options)
        elif isinstance(given, list) and given:
            values = (value if value is None else checked(name, value) for value in given)
            choices[name] = list(dict.fromkeys(values))
        else:
            raise TfbertError(f"the sweep's {name} is {given!r}; give a list of values to try.")
        base.pop(name, None)
    seeds = choices.pop("seed", [base.pop("seed", None)])
    seeds = list(dict.fromkeys(DEFAULTS["seed"] if seed is None else seed for seed in seeds))
    trials = options.get("trials")
    space = Space(base, choices, ranges, seeds, trials, options.get("prune", bool(trials)))
    _require_runs(space)
    return space


def _range(name: str, given: Values, is_search: bool) -> Values:
    if name == "seed" or RULES[name].kind not in ("whole", "number"):
        raise TfbertError(f"the sweep's {name} cannot be a range. Give a list of values to try.")
    if not is_search:
        raise TfbertError(
            f"a grid cannot hold the range of {name}. Give a list, or add trials: 20."
        )
    if given.keys() - {"log"} != {"low", "high"} or not isinstance(given.get("log", False), bool):
        raise TfbertError(f"give the range of {name} as {{low: X, high: Y}}, or with log: true.")
    low, high, log = checked(name, given["low"]), checked(name, given["high"]), given.get("log")
    if not low < high or (log and not low):
        raise TfbertError(f"the range of {name} is empty or, with log, starts at 0. Raise an end.")
    return {"low": low, "high": high, "log": bool(log)}


def _require_runs(space: Space) -> None:
    count = math.prod(map(len, space.choices.values()))
    if not space.trials and count > _MOST_IN_A_GRID:
        raise TfbertError(f"the grid has {count:,} settings. Add trials: 20, to search among them.")
    some = {name: values[0] for name, values in space.choices.items()}
    some |= {name: ends["low"] for name, ends in space.ranges.items()}
    for values in [some] if space.trials else space.grid:
        config = make_config(None, space.base | values)
        if not (config.eval or config.holdout):
            raise TfbertError("a sweep needs scores; give eval, or a holdout above 0.")
