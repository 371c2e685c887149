"""The path from texts to records, which the command, Python and the server all take."""

import heapq
from collections.abc import Sequence

import numpy as np

from tfbert._contracts.labels import Record
from tfbert._contracts.preprocessor import Where
from tfbert._contracts.task import Task
from tfbert._data.columns.examples import Texts, lacks_text
from tfbert._inference.loaded_model import LoadedModel, Predict
from tfbert._inference.null_records import nulled


class TopScores(dict[str, float]):
    """The highest scores, best first. Unlike a record's other objects, its keys vary by row."""

    def __init__(self, scores: dict[str, float], count: int) -> None:
        super().__init__(heapq.nlargest(count, scores.items(), key=lambda entry: entry[1]))


class Answerer:
    """Gives the model's own results. `answerer_for` makes the one that a request asks for."""

    runs = 1  # of the model, for each text
    takes_pairs = True
    top_k: int | None = None  # of the scores in a record

    def __init__(self, model: LoadedModel, task: Task) -> None:
        """`task` words the records. It may have other thresholds or labels than the model's."""
        self.model = model
        self.task = task

    def check(self, texts: Texts, where: Where) -> int:
        """Refuse texts that cannot be answered. Return how many rows of ids lack their start."""
        return self.model.check(texts, where)

    def cost(self, texts: Sequence[str]) -> int:
        """Return how often, at most, the model reads one row with these texts."""
        return self.runs

    def input_warnings(self, texts: Texts) -> list[str]:
        return self.model.preprocessor.input_warnings(texts)

    def outputs(self, texts: Texts, predict: Predict) -> np.ndarray:
        """Return an output for each text, in the form that `task`'s labels take."""
        return predict(self.model.preprocessor.tokens(texts))

    def records(self, outputs: np.ndarray, texts: Texts) -> list[Record]:
        records = self.task.labels.records(outputs, self.model.preprocessor.for_records(texts))
        if self.top_k:
            records = [each | {"scores": TopScores(each["scores"], self.top_k)} for each in records]
        return nulled(records, lacks_text(texts))
