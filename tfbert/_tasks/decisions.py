"""A task that decides otherwise: by thresholds or a minimum confidence, tuned or given."""

from typing import Any

import numpy as np

from tfbert._base.console import caveat, say
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.task import Task
from tfbert._contracts.thresholds import (
    LARGEST_LOGIT,
    Aim,
    as_logits,
    given_thresholds,
    of_two_classes,
)
from tfbert._reports.mistake_sections import Scored
from tfbert._settings.rules import number
from tfbert._tasks.confidence import cut_for

SHARE = number().where(lambda share: share <= 1, "a number from 0 to 1")


def require_thresholds(task: Task) -> None:
    if not task.scores.can_tune_thresholds:
        kind = f"{len(task.labels)} classes" if task.labels.are_exclusive else task.name
        raise TfbertError(
            f"thresholds are for multilabel and for two classes, and this is {kind}. Remove "
            f"{option('tune_thresholds', True)} or {option('threshold')}."
        )


def positive_class(task: Task) -> int:
    """Return which of two classes a threshold is for. If their names do not say, the second."""
    if not task.labels.are_exclusive:
        return 1
    positive = task.labels.positive_class()
    if positive is None:
        say(
            "Positive", f"the threshold is for {listing(task.labels.names[1:])!r}, the second label"
        )
    return 1 if positive is None else positive


def with_thresholds(task: Task, given: Any) -> Task:
    """`given` is as `given_thresholds` takes it. A label that it leaves out keeps its own."""
    require_thresholds(task)
    labels = task.labels
    found = given_thresholds(given, labels.names)
    if task.labels.are_exclusive:
        if len(found) != 1:
            raise TfbertError(
                f"two classes have one threshold between them. Give {option('threshold')} one."
            )
        [(output, value)] = found.items()
        positive = positive_class(task) if output is None else output
        return task.with_labels(thresholds=of_two_classes(value, positive))
    own = enumerate(labels.thresholds or [0.5] * len(labels))
    return task.with_labels(thresholds=tuple(found.get(i, found.get(None, old)) for i, old in own))


def tuned(
    task: Task, scored: Scored, scores: dict[str, Any], aim: Aim
) -> tuple[Task, dict[str, Any]]:
    """Return the task with the thresholds that meet `aim`, and its scores with those."""
    untuned = task.with_labels(thresholds=()).scores.compute(scored.outputs, scored.targets)
    thresholds, unreached = task.scores.tuned_thresholds(scored.outputs, scored.targets, aim)
    task = task.with_labels(thresholds=thresholds)
    pairs = zip(task.labels.names, thresholds, strict=True)
    say("Tuned", f"thresholds: {listing(f'{name} {value:.2f}' for name, value in pairs)}")
    scores = scores | task.scores.compute(scored.outputs, scored.targets)
    scores |= {
        f"untuned_{name}": untuned[name] for name in ("macro_f1", "micro_f1") if name in untuned
    }
    if unreached:
        scores["unreached"] = unreached
        caveat(
            f"no threshold reaches {aim} on these rows for {listing(unreached)}. Each gets the one "
            "that comes closest, or 0.5 if all or none of the rows have it."
        )
    return task, scores


def require_classes(task: Task, asked: str) -> None:
    if not task.labels.are_exclusive:
        raise TfbertError(
            f"{option(asked)} is for classification, and this is {task.name}. Remove it."
        )


def with_min_confidence(task: Task, given: Any) -> Task:
    require_classes(task, "min_confidence")
    return task.with_labels(min_confidence=SHARE.check("min_confidence", given))


def abstaining(task: Task, scored: Scored, min_accuracy: float) -> tuple[Task, dict[str, Any]]:
    """Return the task with the cut that holds this accuracy, and a note if none does."""
    cut = cut_for(min_accuracy, *task.scores.confidence(scored.outputs, scored.targets))
    say("Tuned", f"a minimum confidence of {cut.min_confidence:.4g}")
    notes = {}
    if not cut.is_reached:
        notes["unreached"] = ["min_accuracy"]
        caveat(
            f"no minimum confidence is sure to hold an accuracy of {min_accuracy:g} on new rows, "
            "so this one comes closest. Score more rows, or ask for less."
        )
    return task.with_labels(min_confidence=cut.min_confidence), notes


def at_temperature(task: Task, temperature: float) -> Task:
    """Return the task whose thresholds decide as before, once its logits are divided."""
    from scipy.special import expit

    labels = task.labels
    if labels.min_confidence is not None:
        say("Dropped", "the minimum confidence, which was for the earlier probabilities")
    logits = np.clip(as_logits(labels.thresholds) / temperature, -LARGEST_LOGIT, LARGEST_LOGIT)
    thresholds = tuple(expit(logits.astype(np.float64)).tolist())
    return task.with_labels(thresholds=thresholds, min_confidence=None)
