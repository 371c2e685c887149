"""Any number of labels for each example: several 0/1 columns, or one column of lists."""

from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np

from tfbert._base.errors import TfbertError, listing
from tfbert._data.columns.examples import Examples, LabelColumn, Texts
from tfbert._data.readers import limits
from tfbert._tasks.base import Task, several_numbers
from tfbert._tasks.labels import by_name, distinct, key, locate, number, unknown
from tfbert._tasks.lists import split

_FLAGS: dict[object, bool] = {0: False, "false": False, "no": False}
_FLAGS |= {1: True, "true": True, "yes": True}


class Multilabel(Task):
    name = "multilabel"
    problem_type = "multi_label_classification"
    metrics = ("roc_auc", "macro_f1", "micro_f1")

    @classmethod
    def holds_lists(cls, column: LabelColumn) -> bool:
        return not all(isinstance(v, str) and (not v or key(v) in _FLAGS) for v in column.values)

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        if len(examples.labels) > 1 or not cls.holds_lists(examples.labels[0]):
            columns = tuple(column.name for column in examples.labels)
            if all(map(_holds_measurements, examples.labels)):
                raise several_numbers(examples)
            if names and len(names) != len(columns):
                raise TfbertError(
                    f"label_names has {len(names)} names for {len(columns)} label columns. "
                    "Give one for each, in order."
                )
            return cls(names or columns, numbered=bool(names))
        found = distinct(chain.from_iterable(split(examples.labels[0].values)))
        if not found:
            raise TfbertError(
                f"every label list in {examples.table.source} is empty. Check --label."
            )
        return cls(names or found, numbered=bool(names))

    def targets(self, examples: Examples) -> np.ndarray:
        column = examples.labels[0]
        one_flag = len(self.labels) == 1 and not self.holds_lists(column)
        if len(examples.labels) > 1 or one_flag:
            return np.stack([as_flags(examples, c) for c in self._in_order(examples)], axis=1)
        if len(examples) * len(self.labels) > limits.LABEL_CELLS:
            raise TfbertError(
                f"{len(examples):,} rows times {len(self.labels):,} labels is over "
                f"{limits.LABEL_CELLS:,}. Use fewer rows, or drop the rarest labels."
            )
        cells = split(column.values)
        found = list(dict.fromkeys(chain.from_iterable(cells)))
        outputs = dict(zip(found, locate(self.labels, self.numbered, found), strict=True))
        table = np.zeros((len(cells), len(self.labels)), bool)
        for code, cell in enumerate(cells):
            for label in cell:
                if outputs[label] is None:
                    raise examples.error(column, code, unknown(label, self.labels))
                table[code, outputs[label]] = True
        return table[column.codes]

    def spelled(self, target: np.ndarray) -> list[str]:
        return [self.labels[output] for output in np.flatnonzero(target)]

    def counts(self, targets: np.ndarray) -> dict[str, int]:
        return dict(zip(self.labels, targets.sum(axis=0).tolist(), strict=True))

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Each row's rarest label, so that rare labels reach both parts."""
        by_rarity = np.argsort(targets.sum(axis=0), kind="stable")
        return np.where(targets.any(axis=1), targets[:, by_rarity].argmax(axis=1) + 1, 0)

    def prior(self, targets: np.ndarray) -> np.ndarray:
        counts = targets.sum(axis=0)
        return np.log((counts + 0.5) / (len(targets) - counts + 0.5))

    def scores(self, logits: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        from sklearn.metrics import f1_score, roc_auc_score

        predicted, outputs = logits > self.cuts, range(len(self.labels))
        varies = [0 < count < len(targets) for count in targets.sum(axis=0)]
        areas = [roc_auc_score(targets[:, i], logits[:, i]) for i in outputs if varies[i]]
        f1s = [f1_score(targets[:, i], predicted[:, i], zero_division=0) for i in outputs]
        scores: dict[str, Any] = {
            "roc_auc": float(np.mean(areas)) if areas else float("nan"),
            "macro_f1": float(np.mean(f1s)),
            "micro_f1": float(f1_score(targets.ravel(), predicted.ravel(), zero_division=0)),
        }
        if not all(varies):
            scores["roc_auc_leaves_out"] = [self.labels[i] for i in outputs if not varies[i]]
        return scores | ({"thresholds": "tuned"} if self.thresholds else {})

    @property
    def cuts(self) -> np.ndarray:
        """The logit above which each label is on."""
        thresholds = np.array(self.thresholds or [0.5] * len(self.labels))
        return (np.log(thresholds) - np.log1p(-thresholds)).astype(np.float32)

    def tuned(self, logits: np.ndarray, targets: np.ndarray) -> Self:
        """Each threshold lies half way between two rows, where F1 is best."""
        from scipy.special import expit
        from sklearn.metrics import precision_recall_curve

        thresholds = []
        for values, truth in zip(logits.T.astype(np.float64), targets.T, strict=True):
            cut = 0.0
            if 0 < truth.sum() < len(truth):
                precision, recall, lowest = precision_recall_curve(truth, values)
                f1s = precision * recall / np.maximum(precision + recall, 1e-12)
                best = int(f1s[:-1].argmax())
                cut = (lowest[best] + (lowest[best - 1] if best else lowest[0] - 2)) / 2
            thresholds.append(float(expit(np.clip(cut, -30, 30))))
        return replace(self, thresholds=tuple(thresholds))

    def against_guessing(
        self, logits: np.ndarray, targets: np.ndarray, learned: np.ndarray
    ) -> str | None:
        ours = np.mean((logits > self.cuts) == targets)
        guessed = np.mean((targets.mean(axis=0) > 0.5) == targets)
        # Tuning gives up accuracy for F1, so then only the ranking can show a failure.
        if ours > guessed or (self.thresholds and self.scores(logits, targets)["roc_auc"] > 0.55):
            return None
        return self._no_better("each label's majority class", "accuracy", ours, guessed)

    def records(self, logits: np.ndarray, texts: Texts = ()) -> list[dict[str, Any]]:
        from scipy.special import expit

        rows = expit(logits.astype(np.float64)).tolist()
        return [
            {"labels": self.spelled(on), "scores": dict(zip(self.labels, row, strict=True))}
            for on, row in zip(logits > self.cuts, rows, strict=True)
        ]

    def _in_order(self, examples: Examples) -> list[LabelColumn]:
        columns = list(examples.labels)
        outputs = by_name(self.labels, (column.name for column in columns))
        if len(columns) == len(self.labels):
            if set(outputs) == set(range(len(columns))):
                return [columns[at] for at in np.argsort(np.array(outputs))]
            if self.numbered or len(columns) == 1:
                return columns
        raise TfbertError(
            f"the label columns of {examples.table.source} are {listing(c.name for c in columns)}, "
            f"but the model's labels are {listing(self.labels)}. Give a column of each name."
        )


def _holds_measurements(column: LabelColumn) -> bool:
    numbers = [number(str(value)) for value in column.values]
    return len(numbers) > 2 and None not in numbers and not set(numbers) <= {-1, 0, 1}


def as_flags(examples: Examples, column: LabelColumn) -> np.ndarray:
    flags = [_FLAGS.get(key(str(value))) for value in column.values]
    if None in flags:
        code = flags.index(None)
        raise examples.error(
            column,
            code,
            f"column {column.name!r} holds {listing([column.values[code]])!r}, but each of "
            "several label columns must hold 0 or 1. Correct it, or choose one with --label.",
        )
    return np.array(flags)[column.codes]
