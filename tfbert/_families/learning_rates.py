"""Default learning rates. Narrow models, and runs that train few weights, need larger steps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

ANY_WIDTH = math.inf
ByWidth = Mapping[float, float]  # rates, keyed by the widest model that each is for, rising


@dataclass(frozen=True, kw_only=True)
class LearningRates:
    full: ByWidth
    lora: ByWidth
    frozen_encoder: ByWidth

    def choose(self, width: int, uses_lora: bool, is_encoder_frozen: bool) -> float:
        if uses_lora:
            rates = self.lora
        elif is_encoder_frozen:
            rates = self.frozen_encoder
        else:
            rates = self.full
        return next(rate for widest, rate in rates.items() if width <= widest)


_FEW_WEIGHTS = {512: 1e-3, ANY_WIDTH: 3e-4}
BERT_RATES = LearningRates(
    full={256: 3e-4, 512: 1e-4, 768: 3e-5, ANY_WIDTH: 2e-5},
    lora=_FEW_WEIGHTS,
    frozen_encoder=_FEW_WEIGHTS,
)
# From base size up, RoBERTa's fine-tuning is less stable than BERT's.
ROBERTA_RATES = replace(BERT_RATES, full={256: 3e-4, 512: 1e-4, 768: 2e-5, ANY_WIDTH: 1e-5})
# DeBERTa's fine-tuning is less stable than BERT's at every published size.
DEBERTA_RATES = replace(BERT_RATES, full={256: 3e-4, 512: 5e-5, 768: 2e-5, ANY_WIDTH: 8e-6})
