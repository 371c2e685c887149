"""One logit with a binary cross-entropy, as sentence-transformers trains a CrossEncoder."""

from typing import Any

from tfbert._contracts.reference import Feature
from tfbert._tasks.multilabel.reference import MultilabelReference


class RankerReference(MultilabelReference):
    def labels(self, feature: Feature, target: Any) -> Any:
        return target[:1]
