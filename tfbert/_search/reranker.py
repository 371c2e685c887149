"""A second model, which reorders the best candidates of a search."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._data.readers.table import TEXT
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.search import relevance, require_ranker
from tfbert._settings.rules import whole

USUAL_CANDIDATES = 100


@dataclass(frozen=True)
class Reranker:
    model: LoadedModel
    candidates: int

    @classmethod
    def open(cls, model: Any, candidates: int | None, settings: dict[str, Any]) -> Self | None:
        """`model` is a name, one that is loaded, or None."""
        if model is None:
            if candidates is not None:
                raise TfbertError(
                    f"{option('candidates')} is for {option('rerank')}. Give that too."
                )
            return None
        loaded = model if isinstance(model, LoadedModel) else LoadedModel(model, settings)
        require_ranker(loaded)
        count = USUAL_CANDIDATES if candidates is None else candidates
        return cls(loaded, whole(least=1).check("candidates", count))

    def logits(self, queries: list[str], passages: list[list[str]]) -> list[np.ndarray]:
        """Score each query's passages."""
        counts = [len(own) for own in passages]
        repeated = pa.chunked_array([queries], TEXT).take(np.repeat(np.arange(len(counts)), counts))
        texts = pa.chunked_array([[text for own in passages for text in own]], TEXT)
        return np.split(relevance(self.model, (repeated, texts)), np.cumsum(counts)[:-1])
