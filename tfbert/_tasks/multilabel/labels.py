"""A target is a multi-hot row, read from several 0/1 columns or from one column of lists."""

from itertools import chain
from typing import Any, Self

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._contracts.label_names import distinct, locate, unknown
from tfbert._contracts.labels import Choices, Labels, Record
from tfbert._contracts.thresholds import as_logits
from tfbert._data.columns.examples import Examples, Texts
from tfbert._data.readers import limits
from tfbert._tasks.lists import split
from tfbert._tasks.multi_hot import as_booleans, holds_booleans


class LabelSets(Labels):
    record_fields = ("labels", "scores")
    has_probabilities = True
    makes_choices = True
    has_evidence = True

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        if len(examples.labels) > 1 or holds_booleans(examples.labels[0]):
            columns = tuple(column.name for column in examples.labels)
            if names and len(names) != len(columns):
                raise TfbertError(
                    f"label_names has {len(names)} names for {len(columns)} label columns. "
                    "Give one for each, in order."
                )
            return cls(names or columns, numbered=bool(names))
        found = distinct(chain.from_iterable(split(examples.labels[0].values)))
        if not found:
            raise TfbertError(
                f"every label list in {examples.table.source} is empty. Check {option('label')}."
            )
        return cls(names or found, numbered=bool(names))

    def targets(self, examples: Examples) -> np.ndarray:
        is_one_column = len(self) == 1 and holds_booleans(examples.labels[0])
        if len(examples.labels) > 1 or is_one_column:
            columns = self.columns_in_order(examples)
            return np.stack([as_booleans(examples, column) for column in columns], axis=1)
        return self._targets_from_lists(examples)

    def _targets_from_lists(self, examples: Examples) -> np.ndarray:
        if len(examples) * len(self) > limits.LABEL_CELLS:
            raise TfbertError(
                f"{len(examples):,} rows times {len(self):,} labels is over "
                f"{limits.LABEL_CELLS:,}. Use fewer rows, or drop the rarest labels."
            )
        column = examples.labels[0]
        cells = split(column.values)
        found = list(dict.fromkeys(chain.from_iterable(cells)))
        outputs = dict(zip(found, locate(self.names, self.numbered, found), strict=True))
        is_on = np.zeros((len(cells), len(self)), bool)
        for code, cell in enumerate(cells):
            for label in cell:
                if outputs[label] is None:
                    raise examples.error(column, code, unknown(label, self.names))
                is_on[code, outputs[label]] = True
        return is_on[column.codes]

    def spelled(self, target: Any) -> list[str]:
        return [self.names[output] for output in np.flatnonzero(target)]

    def canonical(self, target: Any) -> list[str]:
        return sorted(self.spelled(target))

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.names

    def counts(self, targets: np.ndarray) -> dict[str, int]:
        return dict(zip(self.names, targets.sum(axis=0).tolist(), strict=True))

    def balanced_weights(self, targets: np.ndarray) -> np.ndarray:
        """Make a label's rows weigh as much as all the others."""
        counts = targets.sum(axis=0)
        varies = (counts > 0) & (counts < len(targets))
        weights = np.ones(len(counts), np.float32)
        weights[varies] = (len(targets) - counts[varies]) / counts[varies]
        return weights

    def warnings(self, targets: np.ndarray) -> list[str]:
        if len(self) > 1 and (targets.sum(axis=1) == 1).all():
            return [
                "every row has exactly one label. If a text can never have two, or none, set "
                f"{option('task', 'classification')}."
            ]
        return []

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Group rows by their rarest label, so that rare labels reach both splits."""
        by_rarity = np.argsort(targets.sum(axis=0), kind="stable")
        return np.where(targets.any(axis=1), targets[:, by_rarity].argmax(axis=1) + 1, 0)

    def prior(self, targets: np.ndarray) -> np.ndarray:
        counts = targets.sum(axis=0)
        return np.log((counts + 0.5) / (len(targets) - counts + 0.5))

    @property
    def logit_thresholds(self) -> np.ndarray:
        """The logit above which each label is on."""
        return as_logits(self.thresholds or [0.5] * len(self))

    def predicted(self, outputs: np.ndarray) -> np.ndarray:
        return outputs > self.logit_thresholds

    def choices(self, output: np.ndarray, cell: Any) -> Choices:
        of_on = self.scores_of(output.astype(np.float64))
        return Choices(np.stack([1 - of_on, of_on], axis=1), ("off", "on"), self.names)

    def evidence(self, outputs: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """The logits of the labels that are on, or of the one that comes closest."""
        margins = decided - self.logit_thresholds
        return outputs[:, (margins > 0) | (margins == margins.max())].sum(axis=1)

    def lacking(self, examples: Examples) -> tuple[str, ...]:
        if len(examples.labels) > len(self):
            return self._lacking_among(examples.label_names)
        if len(examples.labels) > 1 or holds_booleans(examples.labels[0]):
            return ()
        return self._lacking_among(sorted(self.spellings(examples)))

    def scores_of(self, logits: np.ndarray) -> np.ndarray:
        from scipy.special import expit

        return expit(logits)

    def records(self, outputs: np.ndarray, texts: Texts = ()) -> list[Record]:
        rows = self.scores_of(outputs.astype(np.float64)).tolist()
        return [
            {"labels": self.spelled(is_on), "scores": dict(zip(self.names, row, strict=True))}
            for is_on, row in zip(self.predicted(outputs), rows, strict=True)
        ]

    def spellings(self, examples: Examples) -> set[str]:
        return set(chain.from_iterable(split(examples.labels[0].values)))

    def fits(self, examples: Examples) -> bool:
        if holds_booleans(examples.labels[0]):
            return len(examples.labels) == len(self)
        return super().fits(examples)
