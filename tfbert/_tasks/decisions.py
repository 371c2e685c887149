"""A task with other thresholds: tuned to an aim, or given by the user."""

from typing import Any

from tfbert._base.console import caveat, say
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.task import Task
from tfbert._contracts.thresholds import Aim, given_thresholds, of_two_classes
from tfbert._reports.mistake_sections import Scored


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
