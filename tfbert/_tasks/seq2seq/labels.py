"""A target is a text, or a tuple of token ids. An output is a `GeneratedText`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._contracts.labels import Labels, Record, refuse_label_names
from tfbert._data.columns.examples import Examples, Texts, objects


@dataclass(frozen=True)
class GeneratedText:
    text: str
    hit_limit: bool  # whether max_target_length ended it, and not the model


class TextLabels(Labels):
    record_fields = ("output", "hit_limit")
    has_one_right_target = False  # a text has many good summaries

    @classmethod
    def learn(cls, examples: Examples, names: tuple[str, ...]) -> Self:
        refuse_label_names(names, "seq2seq")
        return cls(())

    def targets(self, examples: Examples) -> np.ndarray:
        column = examples.labels[0]
        values = [
            value if isinstance(value, str) else tuple(map(int, value)) for value in column.values
        ]
        return objects(values)[column.codes]

    def spelled(self, target: Any) -> Any:
        return target if isinstance(target, str) else list(target)

    def describe(self) -> str:
        return ""

    def prior(self, targets: np.ndarray) -> np.ndarray:
        raise TfbertError("seq2seq has no new head. Remove prior_bias.")

    def records(self, outputs: np.ndarray, texts: Texts = ()) -> list[Record]:
        return [{"output": output.text, "hit_limit": output.hit_limit} for output in outputs]

    def to_json(self, outputs: np.ndarray) -> list[Any]:
        return [[output.text, output.hit_limit] for output in outputs]

    def from_json(self, rows: list[Any]) -> np.ndarray:
        return objects([GeneratedText(*row) for row in rows])

    def comparable(self, outputs: np.ndarray) -> list[Any]:
        return [output.text for output in outputs]

    def fits(self, examples: Examples) -> bool:
        """The model's family settles this task, whatever the data."""
        return False
