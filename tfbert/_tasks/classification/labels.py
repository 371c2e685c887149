"""A target is a class's index, and an output is a row of logits."""

import re
from dataclasses import replace
from typing import Any, Self

import numpy as np

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._contracts.head_match import number_of
from tfbert._contracts.label_names import by_name, distinct, key, locate, unknown
from tfbert._contracts.labels import Choices, Labels, Record
from tfbert._contracts.thresholds import as_logits
from tfbert._data.columns.examples import Examples, LabelColumn, Texts
from tfbert._tasks.lists import split
from tfbert._tasks.multi_hot import as_booleans

_ROWS_IN_A_CLASS = 5  # on average, above which a class of one row looks like a typing error
_NEGATIVE_AND_POSITIVE = (
    ("no", "yes"),
    ("n", "y"),
    ("false", "true"),
    ("negative", "positive"),
    ("neg", "pos"),
    ("irrelevant", "relevant"),
)
_NEGATION = re.compile(r"^(not|non|no)[ _-]?")


class ClassLabels(Labels):
    record_fields = ("label", "confidence", "scores", "sentiment")
    has_probabilities = True
    are_exclusive = True
    makes_choices = True
    has_evidence = True

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        column = _class_column(examples)
        found = distinct(column.values)
        if len(found) == 1 and key(found[0]) == 0:  # a label that is never on in these rows
            found = (found[0], "1")
        if len(found) < 2:
            raise TfbertError(
                f"column {column.name!r} of {examples.table.source} holds one class only, "
                f"{listing(found)}. Give rows of two classes or more, or another "
                f"{option('label')}."
            )
        labels = cls(names or found, numbered=bool(names))
        counts = labels.counts(labels.targets(examples))
        lone = [repr(name) for name, count in counts.items() if count == 1]
        if lone and len(examples) > _ROWS_IN_A_CLASS * len(found):
            warn(f"these classes have one row each, so check their spelling: {listing(lone)}.")
        return labels

    def targets(self, examples: Examples) -> np.ndarray:
        column = _class_column(examples)
        outputs = locate(self.names, self.numbered, column.values)
        if None in outputs:
            code = outputs.index(None)
            raise examples.error(column, code, unknown(column.values[code], self.names))
        return np.array(outputs, np.int32)[column.codes]

    def spelled(self, target: Any) -> str:
        return self.names[target]

    def counts(self, targets: np.ndarray) -> dict[str, int]:
        counts = np.bincount(targets, minlength=len(self))
        return dict(zip(self.names, counts.tolist(), strict=True))

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def prior(self, targets: np.ndarray) -> np.ndarray:
        logits = np.log(np.bincount(targets, minlength=len(self)) + 0.5)
        return logits - logits.mean()

    def predicted(self, outputs: np.ndarray) -> np.ndarray:
        """Return each row's class: the likeliest, unless two classes have thresholds."""
        if not self.thresholds:
            return outputs.argmax(axis=1)
        return np.where(outputs[:, 1] - outputs[:, 0] > as_logits(self.thresholds)[1], 1, 0)

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        """Return the probability of each row's class."""
        probabilities = self.scores_of(outputs.astype(np.float64))
        return probabilities[np.arange(len(outputs)), self.predicted(outputs)]

    def choices(self, output: np.ndarray, cell: Any) -> Choices:
        return Choices(self.scores_of(output[None].astype(np.float64)), self.names, [""])

    def evidence(self, outputs: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """The log-odds of the class, which still move where its probability is all but 1."""
        [best] = self.predicted(decided[None])
        return outputs[:, best] - np.logaddexp.reduce(np.delete(outputs, best, axis=1), axis=1)

    def lacking(self, examples: Examples) -> tuple[str, ...]:
        return self._lacking_among(_class_column(examples).values)

    def scores_of(self, logits: np.ndarray) -> np.ndarray:
        from scipy.special import softmax

        return softmax(logits, axis=1)

    def positive_class(self) -> int | None:
        names = self.names
        if len(names) != 2:
            return None
        for positive in (0, 1):
            if _is_negative_and_positive(names[1 - positive], names[positive]):
                return positive
        return 1 if self.numbered else None

    def records(self, outputs: np.ndarray, texts: Texts = ()) -> list[Record]:
        rows = self.scores_of(outputs.astype(np.float64)).tolist()
        positive, negative = by_name(self.names, ("positive", "negative"))
        records = []
        for best, probabilities in zip(self.predicted(outputs), rows, strict=True):
            scores = dict(zip(self.names, probabilities, strict=True))
            confidence = probabilities[best]
            label = None if confidence < (self.min_confidence or 0) else self.names[best]
            record: Record = {"label": label, "confidence": confidence, "scores": scores}
            if positive is not None and negative is not None:
                record["sentiment"] = probabilities[positive] - probabilities[negative]
            records.append(record)
        return records


def _class_column(examples: Examples) -> LabelColumn:
    """Return each example's class, from one column or from a column of 0 and 1 for each class."""
    if len(examples.labels) > 1:
        return _from_one_hot(examples)
    column = examples.labels[0]
    if all(isinstance(value, str) for value in column.values):
        return column
    cells = split(column.values)
    for code, cell in enumerate(cells):
        if len(cell) != 1:
            raise examples.error(column, code, _not_one_label(len(cell)))
    return replace(column, values=[cell[0] for cell in cells])


def _from_one_hot(examples: Examples) -> LabelColumn:
    is_on = np.stack([as_booleans(examples, column) for column in examples.labels], axis=1)
    counts = is_on.sum(axis=1)
    if (counts != 1).any():
        example = int(np.argmax(counts != 1))
        raise TfbertError(f"{examples.where(example)}: {_not_one_label(counts[example])}")
    names = [column.name for column in examples.labels]
    used, codes = np.unique(is_on.argmax(axis=1), return_inverse=True)
    return LabelColumn(listing(names), [names[index] for index in used], codes)


def _not_one_label(count: int) -> str:
    return (
        f"the row has {count} labels, and a class is exactly one. Use "
        f"{option('task', 'multilabel')}."
    )


def _is_negative_and_positive(first: str, second: str) -> bool:
    low = number_of(first)
    high = number_of(second)
    if low is not None and high is not None:
        return low <= 0 < high
    words = (str(key(first)), str(key(second)))
    return words in _NEGATIVE_AND_POSITIVE or _NEGATION.sub("", words[0]) == words[1]
