"""An output is a text's vector, or [texts, width] for a pair or a triplet."""

from typing import Any

import numpy as np

from tfbert._contracts.labels import Record, Unlabelled
from tfbert._data.columns.examples import Examples, Texts, text_numbers
from tfbert._tasks.regression.labels import label_numbers, quantile_bands, shortest, value_range
from tfbert._tasks.similarity import similarities


class MatchingTexts(Unlabelled):
    """A target has a number for each of the example's texts, which equal texts share."""

    record_fields = ("embedding", "embedding_pair", "similarity")

    def targets(self, examples: Examples) -> np.ndarray:
        return text_numbers(examples.texts)

    def groups(self, targets: np.ndarray) -> np.ndarray | None:
        return targets[:, 0]

    def records(self, outputs: np.ndarray, texts: Texts = ()) -> list[Record]:
        if outputs.ndim == 2:
            return [{"embedding": vector} for vector in outputs.tolist()]
        cosines = similarities(outputs[:, 0], outputs[:, 1]).tolist()
        return [
            {"embedding": vectors[0], "embedding_pair": vectors[1], "similarity": cosine}
            for vectors, cosine in zip(outputs.tolist(), cosines, strict=True)
        ]


class ScoredPairs(MatchingTexts):
    """A target is the cosine that a pair should have."""

    def targets(self, examples: Examples) -> np.ndarray:
        largest = examples.table.reading.largest_score or largest_score(examples)
        return label_numbers(examples, examples.labels[0]) / np.float32(largest)

    def spelled(self, target: Any) -> Any:
        return shortest(target)

    def describe(self) -> str:
        return "scored pairs, with the largest score as a cosine of 1 at most"

    def summary(self, targets: np.ndarray) -> dict[str, Any]:
        return {"labels": {}, "values": value_range(targets)}

    def groups(self, targets: np.ndarray) -> None:
        return None

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return quantile_bands(targets)


def largest_score(examples: Examples) -> float:
    """Return the score that stands for a cosine of 1. Scores up to 1 are cosines already."""
    return max(float(np.abs(label_numbers(examples, examples.labels[0])).max()), 1.0)
