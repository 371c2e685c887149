"""A target and an output are each a row of numbers, in the order of the labels' names."""

from typing import Any

import numpy as np

from tfbert._base.errors import listing
from tfbert._contracts.labels import Record
from tfbert._data.columns.examples import Examples, Texts
from tfbert._tasks.regression.labels import NumberLabels, shortest


class NamedNumbers(NumberLabels):
    record_fields = ("values",)
    has_evidence = False  # several numbers are no one decision

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.names

    def describe(self) -> str:
        return f"{len(self)} outputs ({listing(self.names, most=6)})"

    def spelled(self, target: Any) -> Any:
        return [shortest(value) for value in target]

    def canonical(self, target: Any) -> Any:
        return sorted(zip(self.names, self.spelled(target), strict=True))

    def records(self, outputs: np.ndarray, texts: Texts = ()) -> list[Record]:
        return [{"values": dict(zip(self.names, row, strict=True))} for row in outputs.tolist()]

    def fits(self, examples: Examples) -> bool:
        return len(examples.labels) == len(self)
