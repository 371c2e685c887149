"""Perplexity, on masks that are the same in every run and epoch."""

from typing import Any

import numpy as np

from tfbert._contracts.scores import Metric, Scores
from tfbert._reports.mistake_sections import Scored
from tfbert._reports.page import Element
from tfbert._tasks.mlm.labels import MaskedTokens


class Perplexity(Scores[MaskedTokens]):
    metrics = (Metric("perplexity", is_lower_better=True),)

    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        """The one score follows from the loss."""
        return {}

    def from_loss(self, loss: float) -> dict[str, float]:
        return {"perplexity": float(np.exp(loss))}

    def against_guessing(
        self, outputs: np.ndarray, targets: np.ndarray, training_targets: np.ndarray
    ) -> str | None:
        """There is no label to guess."""
        return None

    def logit_agreement(self, logits: np.ndarray, reference: np.ndarray) -> dict[str, float]:
        return self.agreement(np.vstack(list(logits)), np.vstack(list(reference)))

    def report(self, scored: Scored) -> list[Element]:
        """The curves show all that there is."""
        return []
