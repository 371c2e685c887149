"""A target is a relevance from 0 to 1, and the number of its query. An output is one logit."""

from typing import Any, Self

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._contracts.labels import refuse_label_names
from tfbert._data.columns.examples import Examples, text_numbers
from tfbert._tasks.multi_hot import as_booleans, holds_booleans
from tfbert._tasks.regression.labels import NumberLabels, label_numbers, value_range


class Relevance(NumberLabels):
    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        refuse_label_names(names, "ranking")
        return cls((examples.labels[0].name,))

    def targets(self, examples: Examples) -> np.ndarray:
        table = examples.table
        if len(examples.texts) != 2 or len(examples.labels) != 1:
            raise TfbertError(
                f"ranking needs a query and a passage as {option('text')}, and a relevance as "
                f"{option('label')}."
            )
        (column,) = examples.labels
        read = as_booleans if holds_booleans(column) else label_numbers
        relevance = read(examples, column).astype(np.float32)
        if relevance.min() < 0:
            where = examples.where(int(relevance.argmin()))
            raise TfbertError(f"{where}: the relevance is negative. Give 0 or more.")
        if not relevance.any():
            raise TfbertError(f"no row of {table.source} is relevant. Check {option('label')}.")
        queries = examples.texts[0]
        if table.reading.group:
            queries = table.strings(table.require(table.reading.group, "group"))
            queries = queries.take(examples.rows)
        groups = text_numbers((queries,))[:, 0].astype(np.float32)
        return np.stack([relevance / max(relevance.max(), np.float32(1)), groups], axis=1)

    def summary(self, targets: np.ndarray) -> dict[str, Any]:
        return {"labels": {}, "values": value_range(targets[:, 0])}

    def groups(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, 1]

    def scores_of(self, logits: np.ndarray) -> np.ndarray:
        from scipy.special import expit

        return expit(logits)

    def prior(self, targets: np.ndarray) -> np.ndarray:
        total = targets[:, 0].sum()
        return np.log([(total + 0.5) / (len(targets) - total + 0.5)])

    def fits(self, examples: Examples) -> bool:
        return len(examples.texts) == 2
