"""Runs side by side. Those that differ only in their seed form a group."""

import statistics
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tfbert._base.errors import listing
from tfbert._config.run_config import FITTING, LOGGING, RULES
from tfbert._experiments.records import Record
from tfbert._tasks import TASKS
from tfbert._tasks.base import is_lower_better

FORMAT_VERSION = 1
SPEEDS = ("real_tokens_per_second", "wall_seconds", "peak_memory_bytes")
_BESIDE_THE_POINT = ("seed", "download", *LOGGING)

Spread = dict[str, float | None]


def _spread(values: list[Any]) -> Spread | None:
    """None unless every run has the number."""
    if not values or not all(type(value) in (int, float) for value in values):
        return None
    std = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "std": std, "min": min(values), "max": max(values)}


@dataclass(frozen=True)
class Group:
    settings: dict[str, Any]  # those that differ between groups
    runs: list[Record]

    @property
    def finished(self) -> list[Record]:
        return [run for run in self.runs if run.metrics]

    def score(self, name: str) -> Spread | None:
        return _spread([run.scores.get(name) for run in self.finished])

    def speed(self, name: str) -> Spread | None:
        return _spread([run.metrics.get("speed", {}).get(name) for run in self.finished])


@dataclass(frozen=True)
class Comparison:
    runs: list[Record]

    @cached_property
    def differing(self) -> list[str]:
        """A memory plan may be chance, so it counts only if it alone parts two runs of a seed."""
        names = (name for name in (*RULES, "replicas") if name not in _BESIDE_THE_POINT)
        found = [name for name in names if len({run.settings[name] for run in self.runs}) > 1]
        firm = [name for name in found if name not in FITTING]
        keys = {tuple(run.settings[name] for name in (*firm, "seed")) for run in self.runs}
        return firm if len(keys) == len(self.runs) else found

    @cached_property
    def groups(self) -> list[Group]:
        alike: dict[tuple[Any, ...], list[Record]] = {}
        for run in self.runs:
            alike.setdefault(tuple(run.settings[name] for name in self.differing), []).append(run)
        return [Group(dict(zip(self.differing, k, strict=True)), v) for k, v in alike.items()]

    @cached_property
    def metrics(self) -> list[str]:
        """First the one that the runs were judged by."""
        chosen = [run.settings["metric"] for run in self.runs]
        tasks = {run.settings["task"] for run in self.runs}
        usual = [name for task in TASKS.values() if task.name in tasks for name in task.metrics]
        names = dict.fromkeys([*chosen, *usual, "loss"])
        return [name for name in names if any(name in run.scores for run in self.runs)]

    @cached_property
    def best(self) -> Group | None:
        """By the first metric's mean. There is none among scores that cannot be compared."""
        means = [(group.score(self.metrics[0]), group) for group in self.groups if self.metrics]
        ranked = [(spread["mean"] or 0.0, group) for spread, group in means if spread]
        if not ranked or self._on_other_data(by_seed=True):
            return None
        return (min if is_lower_better(self.metrics[0]) else max)(ranked, key=lambda p: p[0])[1]

    @cached_property
    def warnings(self) -> list[str]:
        found = []
        if apart := self._on_other_data(by_seed=True):
            found.append(f"{apart} were scored on different data, so their scores do not compare.")
        elif self._on_other_data(by_seed=False):
            found.append(
                "the runs were scored on different data, since each seed holds out other rows. "
                "The spread includes that; give --eval to leave it out."
            )
        if unfinished := [run.path for run in self.runs if not run.metrics]:
            found.append(f"these runs are not finished, and have no scores: {listing(unfinished)}.")
        if tuned := [run.path for run in self.runs if run.settings["tune_thresholds"]]:
            found.append(f"thresholds were tuned on the scored rows in {listing(tuned)}.")
        return found

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "differing": self.differing,
            "metric": self.metrics[0] if self.metrics else None,
            "best": self.groups.index(self.best) if self.best else None,
            "groups": [
                {
                    "settings": group.settings,
                    "runs": [str(run.path) for run in group.runs],
                    "seeds": [run.settings["seed"] for run in group.finished],
                    "scores": {name: group.score(name) for name in self.metrics},
                    "speed": {name: group.speed(name) for name in SPEEDS},
                }
                for group in self.groups
            ],
            "runs": [
                {"path": str(run.path), "seed": run.settings["seed"], "finished": bool(run.metrics)}
                | {name: run.metrics.get(name) for name in ("eval", "speed", "ran_with")}
                for run in self.runs
            ],
            "warnings": self.warnings,
        }

    def _on_other_data(self, by_seed: bool) -> str:
        """Names two runs, if there are such. With `by_seed`, a seed may choose the rows."""
        scored = [run for run in self.runs if run.scores]
        for number, run in enumerate(scored):
            for other in scored[:number]:
                sources = _eval_source(run), _eval_source(other)
                is_reseeded = not run.settings["eval"] and sources[0] == sources[1]
                is_reseeded &= run.settings["seed"] != other.settings["seed"]
                digests = run.metrics.get("eval_digest"), other.metrics.get("eval_digest")
                # The first release stored no digest.
                ours, theirs = digests if all(digests) else sources
                if not by_seed if is_reseeded else ours != theirs:
                    return f"{other.path} and {run.path}"
        return ""


def _eval_source(run: Record) -> tuple[Any, ...]:
    settings = run.settings
    source = settings["eval"] or (settings["train"], settings["holdout"])
    return source, settings["label"], run.scores.get("rows")
