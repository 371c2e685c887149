"""Compare runs side by side. Runs that differ only in their seed form a group."""

import statistics
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

from tfbert._base.errors import listing
from tfbert._config.run_config import RULES
from tfbert._experiments.records import RunRecord
from tfbert._settings.shared import LOGGING, MEMORY
from tfbert._tasks.registry import all_tasks, is_lower_better

FORMAT_VERSION = 1
SPEEDS = ("real_tokens_per_second", "wall_seconds", "peak_memory_bytes")
_IGNORED_SETTINGS = ("seed", "download", *LOGGING)


@dataclass(frozen=True)
class Spread:
    """One number's statistics over the runs of a group."""

    mean: float
    std: float | None  # None for a single run
    min: float
    max: float

    @classmethod
    def of(cls, values: list[Any]) -> "Spread | None":
        """Return the statistics of `values`, or None unless every one of them is a number."""
        if not values or not all(type(value) in (int, float) for value in values):
            return None
        std = statistics.stdev(values) if len(values) > 1 else None
        return cls(statistics.fmean(values), std, min(values), max(values))


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seed."""

    settings: dict[str, Any]  # those that differ between groups
    runs: list[RunRecord]

    @property
    def finished(self) -> list[RunRecord]:
        return [run for run in self.runs if run.is_finished]

    def score(self, name: str) -> Spread | None:
        return Spread.of([run.scores.get(name) for run in self.finished])

    def speed(self, name: str) -> Spread | None:
        return Spread.of([run.metrics.get("speed", {}).get(name) for run in self.finished])


@dataclass(frozen=True)
class RunComparison:
    runs: list[RunRecord]

    @cached_property
    def differing(self) -> list[str]:
        """The names of the settings that separate one group from another.

        The memory settings depend on what was free when a run began. They count only if two runs
        with the same seed differ in nothing else.
        """
        names = [name for name in (*RULES, "replicas") if name not in _IGNORED_SETTINGS]
        varying = [name for name in names if len({run.settings[name] for run in self.runs}) > 1]
        without_memory = [name for name in varying if name not in MEMORY]
        distinct_runs = {_values(run, [*without_memory, "seed"]) for run in self.runs}
        if len(distinct_runs) == len(self.runs):
            return without_memory
        return varying

    @cached_property
    def groups(self) -> list[Group]:
        runs_by_values: dict[tuple[Any, ...], list[RunRecord]] = {}
        for run in self.runs:
            runs_by_values.setdefault(_values(run, self.differing), []).append(run)
        return [
            Group(dict(zip(self.differing, values, strict=True)), runs)
            for values, runs in runs_by_values.items()
        ]

    @cached_property
    def metrics(self) -> list[str]:
        """The names of the runs' scores, starting with the one that the runs were judged by."""
        names = [run.settings["metric"] for run in self.runs]
        task_names = {run.settings["task"] for run in self.runs}
        for task in all_tasks():
            if task.name in task_names:
                names.extend(task.scores_type.names())
        names.append("loss")
        reported = {name for run in self.runs for name in run.scores}
        return [name for name in dict.fromkeys(names) if name in reported]

    @cached_property
    def best(self) -> Group | None:
        """The group with the best mean of the first metric, or None if scores do not compare."""
        if not self.metrics or self._pair_scored_on_different_data:
            return None
        metric = self.metrics[0]
        means = {}
        for index, group in enumerate(self.groups):
            spread = group.score(metric)
            if spread:
                means[index] = spread.mean
        if not means:
            return None
        choose = min if is_lower_better(metric) else max
        return self.groups[choose(means, key=lambda index: means[index])]

    @cached_property
    def warnings(self) -> list[str]:
        warnings = []
        if self._pair_scored_on_different_data:
            first, second = self._pair_scored_on_different_data
            warnings.append(
                f"{first.path} and {second.path} were scored on different data, so their scores "
                "do not compare."
            )
        elif any(_differ_in_holdout_seed(*pair) for pair in self._scored_pairs()):
            warnings.append(
                "the runs were scored on different data, since each seed holds out other rows. "
                "The spread includes that; give --eval to leave it out."
            )
        unfinished = [run.path for run in self.runs if not run.is_finished]
        if unfinished:
            warnings.append(
                f"these runs are not finished, and have no scores: {listing(unfinished)}."
            )
        tuned = [run.path for run in self.runs if run.settings["tune_thresholds"]]
        if tuned:
            warnings.append(f"thresholds were tuned on the scored rows in {listing(tuned)}.")
        return warnings

    @cached_property
    def _pair_scored_on_different_data(self) -> tuple[RunRecord, RunRecord] | None:
        """The first two runs whose eval data differ by more than their seeds' holdouts."""
        for first, second in self._scored_pairs():
            if not _differ_in_holdout_seed(first, second) and not _share_eval_data(first, second):
                return first, second
        return None

    def _scored_pairs(self) -> Iterator[tuple[RunRecord, RunRecord]]:
        """Return every pair of runs that have scores, the earlier run first."""
        return combinations([run for run in self.runs if run.scores], 2)

    def as_json(self) -> dict[str, Any]:
        """Return what `tfbert compare --json` prints."""
        return {
            "format_version": FORMAT_VERSION,
            "differing": self.differing,
            "metric": self.metrics[0] if self.metrics else None,
            "best": self.groups.index(self.best) if self.best else None,
            "groups": [self._group_as_json(group) for group in self.groups],
            "runs": [_run_as_json(run) for run in self.runs],
            "warnings": self.warnings,
        }

    def _group_as_json(self, group: Group) -> dict[str, Any]:
        return {
            "settings": group.settings,
            "runs": [str(run.path) for run in group.runs],
            "seeds": [run.settings["seed"] for run in group.finished],
            "scores": {name: spread_as_json(group.score(name)) for name in self.metrics},
            "speed": {name: spread_as_json(group.speed(name)) for name in SPEEDS},
        }


def spread_as_json(spread: Spread | None) -> dict[str, float | None] | None:
    return asdict(spread) if spread else None


def _run_as_json(run: RunRecord) -> dict[str, Any]:
    return {
        "path": str(run.path),
        "seed": run.settings["seed"],
        "finished": run.is_finished,
        "eval": run.metrics.get("eval"),
        "speed": run.metrics.get("speed"),
        "ran_with": run.metrics.get("ran_with"),
    }


def _values(run: RunRecord, names: Iterable[str]) -> tuple[Any, ...]:
    return tuple(run.settings[name] for name in names)


def _differ_in_holdout_seed(first: RunRecord, second: RunRecord) -> bool:
    """Return whether two runs held rows out of the same data, each chosen by another seed."""
    return (
        not second.settings["eval"]
        and _eval_source(first) == _eval_source(second)
        and first.settings["seed"] != second.settings["seed"]
    )


def _share_eval_data(first: RunRecord, second: RunRecord) -> bool:
    first_digest = first.metrics.get("eval_digest")
    second_digest = second.metrics.get("eval_digest")
    if first_digest and second_digest:
        return first_digest == second_digest
    # Version 1 stored no digest, and an unfinished run has none.
    return _eval_source(first) == _eval_source(second)


def _eval_source(run: RunRecord) -> tuple[Any, ...]:
    """Return where a run's eval rows came from, their label columns and their number."""
    settings = run.settings
    source = settings["eval"] or (settings["train"], settings["holdout"])
    return source, settings["label"], run.scores.get("rows")
