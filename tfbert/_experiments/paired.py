"""Models scored on the same rows: their differences, with intervals, and what changed."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tfbert._base.console import counter, say
from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._contracts.label_names import key
from tfbert._contracts.task import Task
from tfbert._data.columns.assignment import Names
from tfbert._data.columns.examples import Examples
from tfbert._inference.inputs import labelled_examples, open_data
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.scored_examples import scored_with_all_labels
from tfbert._reports.mistake_sections import Scored

_RESAMPLES = 200
_NORMAL_QUANTILE = 1.96  # for a 95% interval


class Side(NamedTuple):
    name: str
    task: Task  # with the data's labels too
    examples: Examples
    scored: Scored
    scores: dict[str, Any]

    def decisions(self) -> tuple[list[Any], list[Any]]:
        """Return each row's label and the model's, in a form that holds across models."""
        labels = self.task.labels
        given = list(map(labels.canonical, self.scored.targets))
        return given, list(map(labels.canonical, labels.predicted(self.scored.outputs)))


class Flip(NamedTuple):
    """A row that only one of two models gets right."""

    example: int
    is_fixed: bool
    label: Any
    before: Any
    after: Any


def scored_side(
    name: str,
    loading: dict[str, Any],
    data: Any,
    reading: dict[str, Any],
    text: Names,
    label: Names,
) -> Side:
    """Load a model, score it and let it go, so that one is in memory at a time."""
    say("Model", name)
    model = LoadedModel(name, loading)
    source = open_data(model, data, reading, is_labelled=True)
    examples = labelled_examples(model, source, text, label)
    task, scored, scores = scored_with_all_labels(model, examples)
    if not task.scores.compute(scored.outputs, scored.targets).keys() >= set(task.scores.names()):
        raise TfbertError(f"{task.name} has no scores for single rows to pair. Use evaluate.")
    scores |= task.scores.details(scored.outputs, scored.targets)
    return Side(name, task, examples, scored, scores)


@dataclass(frozen=True)
class ModelChange:
    """From the first model to a later one."""

    first: Side
    later: Side

    def __post_init__(self) -> None:
        first, later = self.first, self.later
        if first.task.scores.names() != later.task.scores.names():
            raise TfbertError(
                f"{first.name} does {first.task.name}, and {later.name} {later.task.name}. Compare "
                "models of one task."
            )
        readings = [
            (
                side.examples.text_names,
                sorted(side.examples.label_names),
                side.examples.rows.tolist(),
            )
            for side in (first, later)
        ]
        if readings[0] != readings[1]:
            raise TfbertError(
                f"{first.name} and {later.name} read other columns or rows of the data. Name them "
                f"with {option('text')} and {option('label')}."
            )

    @cached_property
    def differences(self) -> dict[str, dict[str, float]]:
        """By each score's name. Both models get the same resampled rows, so their noise cancels."""
        names = self.first.task.scores.names()
        errors = _standard_errors(self._differences_on, _units(self.first))
        found = {}
        for name, error in zip(names, np.broadcast_to(errors, len(names)).tolist(), strict=True):
            difference = self.later.scores[name] - self.first.scores[name]
            margin = _NORMAL_QUANTILE * error
            found[name] = {
                "difference": difference,
                "low": difference - margin,
                "high": difference + margin,
            }
        return found

    @property
    def drop(self) -> float:
        """By how much the main score got worse."""
        metric = self.first.task.scores.metrics[0]
        difference = self.later.scores[metric.name] - self.first.scores[metric.name]
        return difference if metric.is_lower_better else -difference

    @cached_property
    def by_label(self) -> list[dict[str, Any]]:
        """The labels whose F1 changed, the largest loss first."""
        before, after = (
            {key(name): (name, own) for name, own in side.scores.get("per_label", {}).items()}
            for side in (self.first, self.later)
        )
        changes = []
        for label, (name, own) in (after | before).items():
            old, new = (side[label][1]["f1"] if label in side else 0.0 for side in (before, after))
            if old != new:
                f1s = {"before": old, "after": new, "difference": new - old}
                changes.append({"label": name, "support": own["support"], **f1s})
        return sorted(changes, key=lambda change: change["difference"])

    @cached_property
    def flips(self) -> list[Flip] | None:
        """None for a task in which a row is not simply right or wrong."""
        if not self.first.task.labels.makes_choices:
            return None
        rows = zip(*self.first.decisions(), *self.later.decisions(), strict=True)
        return [
            Flip(example, after == its_label, label, before, after)
            for example, (label, before, its_label, after) in enumerate(rows)
            if (before == label) != (after == its_label)
        ]

    def _differences_on(self, rows: np.ndarray) -> list[float]:
        before, after = (
            side.task.scores.compute(side.scored.outputs[rows], side.scored.targets[rows])
            for side in (self.first, self.later)
        )
        return [after[name] - before[name] for name in self.first.task.scores.names()]


def _units(side: Side) -> list[np.ndarray]:
    """Return the rows that are drawn together, such as those of one query."""
    groups = side.task.labels.groups(side.scored.targets)
    if groups is None:
        return list(np.arange(len(side.scored.split))[:, None])
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def _standard_errors(
    statistics: Callable[[np.ndarray], Sequence[float]], units: list[np.ndarray]
) -> np.ndarray:
    from scipy.stats import bootstrap

    if len(units) < 2:
        return np.array(np.nan)
    with counter("Resampling", _RESAMPLES) as advance:

        def on_units(drawn: np.ndarray) -> Sequence[float]:
            advance(1)
            return statistics(np.concatenate([units[unit] for unit in drawn]))

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # models that agree on every row have no spread
            result = bootstrap(
                (np.arange(len(units)),),
                on_units,
                n_resamples=_RESAMPLES,
                batch=1,
                vectorized=False,
                method="percentile",
                rng=np.random.default_rng(0),
            )
            return np.nanstd(result.bootstrap_distribution, axis=-1, ddof=1)
