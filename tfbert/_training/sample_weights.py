"""The `sample_weight` column, which is set aside so that it is not taken for a label."""

from dataclasses import dataclass, replace

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._data.columns.examples import Examples
from tfbert._data.columns.numeric import column_numbers
from tfbert._data.readers.table import Table


@dataclass(frozen=True)
class WeightColumn:
    table: Table
    index: int

    def of(self, examples: Examples) -> np.ndarray:
        if len(examples.table) != len(self.table):
            raise TfbertError(
                f"{self.table.source} has several rows for each text, so its weights are unclear. "
                f"Give a row for each text, or remove {option('sample_weight')}."
            )
        weights = column_numbers(self.table, self.index, examples.rows)
        if weights.min() < 0:
            where = examples.where(int(weights.argmin()))
            raise TfbertError(f"{where}: the weight is negative. Give 0 or more.")
        if not weights.any():
            raise TfbertError("every weight is 0, so nothing would be learned. Check the column.")
        return weights


def without_weights(table: Table, name: str | None) -> tuple[Table, WeightColumn | None]:
    if name is None:
        return table, None
    index = table.require(name, "sample_weight")
    weights = WeightColumn(table, index)
    if name.isdecimal():  # columns that are known by number must keep their places
        return table, weights
    kept = [other for other in range(len(table.names)) if other != index]
    names = tuple(table.names[other] for other in kept)
    columns = tuple(table.columns[other] for other in kept)
    return replace(table, names=names, columns=columns), weights
