"""Which outputs of a checkpoint's trained head a new task keeps. docs/models.md has the table."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._tasks import Classification, Multilabel, Regression, Tagging, Task
from tfbert._tasks.labels import by_name, key

_NEGATIVE_AND_POSITIVE = (
    ("no", "yes"),
    ("n", "y"),
    ("false", "true"),
    ("negative", "positive"),
    ("neg", "pos"),
    ("irrelevant", "relevant"),
)
_NEGATION = re.compile(r"^(not|non|no)[ _-]?")
_KEEP_ANYWAY = "To keep the outputs whose names match anyway, add --head by_name."
_NO_NAME_MATCHES = "It has none of the labels."

Labels = tuple[str, ...]


class Output(NamedTuple):
    """A kept output starts as the stored output `plus` less the stored output `minus`."""

    plus: int | None = None
    minus: int | None = None


ZERO = Output()


@dataclass(frozen=True)
class HeadMatch:
    outputs: tuple[Output | None, ...]  # for each of the task's labels; None starts at random
    note: str = ""  # for the user: why nothing is kept, or how, if not simply by name

    @property
    def keeps_nothing(self) -> bool:
        return not any(self.outputs)


def match_head(checkpoint: Checkpoint, task: Task, setting: str) -> HeadMatch:
    """`setting` is RunConfig's `head`: auto, by_name or new."""
    stored = None if setting == "new" else checkpoint.labels(task.head)
    if not stored:
        return _new(task, "")
    if setting == "by_name":
        return _by_name_alone(stored, task)
    problem = checkpoint.config.get("problem_type")
    is_multilabel = problem == Multilabel.problem_type
    if isinstance(task, Tagging):
        return _from_tags(stored, task)
    if len(stored) == 1:
        return _from_one_output(stored[0], is_multilabel, task)
    if problem == Regression.problem_type:
        return _from_several_numbers(stored, task)
    if isinstance(task, Regression):
        return _new(task, "Its logits do not predict a number.")
    if is_multilabel:
        return _from_multilabel(stored, task)
    return _from_classes(stored, task)


def _by_name_alone(stored: Labels, task: Task) -> HeadMatch:
    """Match names whatever they mean. Paused runs rely on exactly this rule."""
    if not isinstance(task, Regression):
        return _copied(by_name(stored, task.labels), _NO_NAME_MATCHES)
    return _copied([0 if len(stored) == 1 else None], "It has several outputs.")


def _from_one_output(name: str, is_multilabel: bool, task: Task) -> HeadMatch:
    """The output is a relevance score, a regression's number or one label's logit."""
    if isinstance(task, Regression):
        if is_multilabel:
            return _new(task, f"Its logit does not predict a number. {_KEEP_ANYWAY}")
        return _copied([0])
    is_named = _number_of(name) is None
    sources = by_name((name,) if is_named else (), task.labels)
    if isinstance(task, Multilabel):
        is_other_label = is_multilabel and is_named and 0 not in sources
        if len(task.labels) == 1 and not is_other_label:
            return _copied([0])
        return _copied(sources, _NO_NAME_MATCHES)
    if len(task.labels) > 2:
        return _new(task, "One output cannot tell more than two classes apart.")
    positive = sources.index(0) if 0 in sources else _positive_class(task)
    if positive is None:
        hint = "To keep it, give both with --label-names, the negative one first."
        return _new(task, f"Neither class is plainly the positive one. {hint}")
    # A softmax over (0, x) is the sigmoid of x, so the probabilities start unchanged.
    outputs = (ZERO, Output(0)) if positive == 1 else (Output(0), ZERO)
    return HeadMatch(outputs, f"its one output is kept as the logit of {task.labels[positive]!r}")


def _from_several_numbers(stored: Labels, task: Task) -> HeadMatch:
    if not isinstance(task, Regression):
        return _new(task, f"Its numbers are not logits. {_KEEP_ANYWAY}")
    hint = "To keep one output, give the label column its name."
    return _copied(_same_words(stored, task.labels), hint)


def _from_multilabel(stored: Labels, task: Task) -> HeadMatch:
    if isinstance(task, Multilabel):
        return _same_labels(stored, task)
    # Given that exactly one label is on, their probabilities are the softmax of their logits.
    return _copied(_same_words(stored, task.labels), _NO_NAME_MATCHES)


def _from_classes(stored: Labels, task: Task) -> HeadMatch:
    if isinstance(task, Classification):
        return _same_labels(stored, task)
    if len(stored) == 2 and len(task.labels) == 1:
        positive = _same_words(stored, task.labels)[0]
        if positive is None and [_number_of(name) for name in stored] == [0, 1]:
            positive = 1
        if positive is not None:
            note = f"its log-odds of {stored[positive]!r} are kept for {task.labels[0]!r}"
            return HeadMatch((Output(positive, minus=1 - positive),), note)
    reason = "A class's logit only ranks it against the others, and cannot switch a label on."
    return _new(task, f"{reason} {_KEEP_ANYWAY}")


def _from_tags(stored: Labels, task: Task) -> HeadMatch:
    match = _same_labels(stored, task)
    kept = [tag for tag, output in zip(task.labels, match.outputs, strict=True) if output]
    if kept == ["O"]:  # which stood for every type that the head did not know, so for these too
        return _new(task, "It has none of the entity types.")
    return match


def _same_labels(stored: Labels, task: Task) -> HeadMatch:
    """Match words by name, and numbers only if both sides have the same numbers.

    Class 1 of two is not class 1 of three, nor of the ratings 1 to 5.
    """
    sources = by_name(stored, task.labels)
    stored_numbers = [_number_of(name) for name in stored]
    if None in stored_numbers:
        reason = _NO_NAME_MATCHES
        if len(stored) == len(task.labels) and all(map(str.isdecimal, task.labels)):
            reason += " To keep it, name your labels 0, 1 ... with --label-names."
        return _copied(sources, reason)
    numbers = [_number_of(label) for label in task.labels]
    if task.numbered and None in numbers:
        numbers = [Decimal(position) for position in range(len(task.labels))]
    if len(numbers) == len(stored) and set(numbers) == set(stored_numbers):
        return _copied([stored_numbers.index(number) for number in numbers])
    if any(source is not None for source in sources):
        return _new(task, f"Its labels are numbered differently. {_KEEP_ANYWAY}")
    hint = " To keep it, list yours in its order with --label-names."
    return _new(task, "Its labels have no names." + (hint if len(numbers) == len(stored) else ""))


def _same_words(stored: Labels, labels: Labels) -> list[int | None]:
    """Return each label's stored output, leaving out matches between mere numbers."""
    pairs = zip(labels, by_name(stored, labels), strict=True)
    return [source if _number_of(label) is None else None for label, source in pairs]


def _positive_class(task: Task) -> int | None:
    """Return which of two classes a higher score stands for, if their names or order show it."""
    for positive in (0, 1):
        if _is_negative_and_positive(task.labels[1 - positive], task.labels[positive]):
            return positive
    return 1 if task.numbered else None


def _is_negative_and_positive(first: str, second: str) -> bool:
    low, high = _number_of(first), _number_of(second)
    if low is not None and high is not None:
        return low <= 0 < high
    words = (str(key(first)), str(key(second)))
    return words in _NEGATIVE_AND_POSITIVE or _NEGATION.sub("", words[0]) == words[1]


def _number_of(label: str) -> Decimal | None:
    """Return the number that a label is. transformers' placeholder `LABEL_3` is 3."""
    found = key(label.removeprefix("LABEL_"))
    return found if isinstance(found, Decimal) else None


def _copied(sources: list[int | None], reason_if_none: str = "") -> HeadMatch:
    outputs = tuple(None if source is None else Output(source) for source in sources)
    return HeadMatch(outputs, "" if any(outputs) else reason_if_none)


def _new(task: Task, reason: str) -> HeadMatch:
    return HeadMatch((None,) * len(task.labels), reason)
