"""One label of several for each example."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, listing
from tfbert._data.columns.examples import Examples, LabelColumn, Texts
from tfbert._tasks.base import Task
from tfbert._tasks.labels import by_name, distinct, key, locate, unknown
from tfbert._tasks.lists import split
from tfbert._tasks.multilabel import as_flags


class Classification(Task):
    name = "classification"
    problem_type = "single_label_classification"
    metrics = ("accuracy", "macro_f1", "mcc")

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        column = cls._column(examples)
        found = distinct(column.values)
        if len(found) == 1 and key(found[0]) == 0:  # a flag that is never set in these rows
            found = (found[0], "1")
        if len(found) < 2:
            raise TfbertError(
                f"column {column.name!r} of {examples.table.source} holds one class only, "
                f"{listing(found)}. Give rows of two classes or more, or another --label."
            )
        task = cls(names or found, numbered=bool(names))
        counts = np.bincount(task.targets(examples))
        if (lone := np.flatnonzero(counts == 1)).size and len(examples) > 5 * len(found):
            labels = listing(repr(task.labels[i]) for i in lone)
            warn(f"these classes have one row each, so check their spelling: {labels}.")
        return task

    def targets(self, examples: Examples) -> np.ndarray:
        column = self._column(examples)
        outputs = locate(self.labels, self.numbered, column.values)
        if None in outputs:
            code = outputs.index(None)
            raise examples.error(column, code, unknown(column.values[code], self.labels))
        return np.array(outputs, np.int32)[column.codes]

    def spelled(self, target: np.ndarray) -> str:
        return self.labels[target]

    def counts(self, targets: np.ndarray) -> dict[str, int]:
        counts = np.bincount(targets, minlength=len(self.labels))
        return dict(zip(self.labels, counts.tolist(), strict=True))

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def prior(self, targets: np.ndarray) -> np.ndarray:
        logits = np.log(np.bincount(targets, minlength=len(self.labels)) + 0.5)
        return logits - logits.mean()

    def scores(self, logits: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        from sklearn import metrics

        predicted = logits.argmax(axis=1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a small set may hold a single class
            return {
                "accuracy": float(metrics.accuracy_score(targets, predicted)),
                "macro_f1": float(metrics.f1_score(targets, predicted, average="macro")),
                "mcc": float(metrics.matthews_corrcoef(targets, predicted)),
            }

    def against_guessing(
        self, logits: np.ndarray, targets: np.ndarray, learned: np.ndarray
    ) -> str | None:
        majority = int(np.bincount(targets).argmax())
        ours, guessed = np.mean(logits.argmax(axis=1) == targets), np.mean(targets == majority)
        than = f"the majority class, {listing([self.labels[majority]])!r}"
        return None if ours > guessed else self._no_better(than, "accuracy", ours, guessed)

    def records(self, logits: np.ndarray, texts: Texts = ()) -> list[dict[str, Any]]:
        from scipy.special import softmax

        rows = softmax(logits.astype(np.float64), axis=1).tolist()
        records: list[dict[str, Any]] = [
            {"label": self.labels[best], "scores": dict(zip(self.labels, row, strict=True))}
            for best, row in zip(logits.argmax(axis=1), rows, strict=True)
        ]
        positive, negative = by_name(self.labels, ("positive", "negative"))
        if positive is not None and negative is not None:
            for record, row in zip(records, rows, strict=True):
                record["sentiment"] = row[positive] - row[negative]
        return records

    @classmethod
    def _column(cls, examples: Examples) -> LabelColumn:
        """The class of each example, from one column or from a column of 0 and 1 for each."""
        if len(examples.labels) > 1:
            return _from_one_hot(examples)
        column = examples.labels[0]
        if all(isinstance(value, str) for value in column.values):
            return column
        cells = split(column.values)
        for code, cell in enumerate(cells):
            if len(cell) != 1:
                raise examples.error(column, code, _not_one(len(cell)))
        return replace(column, values=[cell[0] for cell in cells])


def _from_one_hot(examples: Examples) -> LabelColumn:
    flags = np.stack([as_flags(examples, column) for column in examples.labels], axis=1)
    counts = flags.sum(axis=1)
    if (counts != 1).any():
        example = int(np.argmax(counts != 1))
        raise TfbertError(f"{examples.where(example)}: {_not_one(counts[example])}")
    names = [column.name for column in examples.labels]
    used, codes = np.unique(flags.argmax(axis=1), return_inverse=True)
    return LabelColumn(listing(names), [names[index] for index in used], codes)


def _not_one(count: int) -> str:
    return f"the row has {count} labels, and a class is exactly one. Use --task multilabel."
