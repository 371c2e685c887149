"""One logit with a binary cross-entropy, as sentence-transformers trains a CrossEncoder."""

from typing import Any

from tfbert._tasks.multilabel.reference import MultilabelReference
from tfbert._tasks.reference import Feature


class RankerReference(MultilabelReference):
    def labels(self, feature: Feature, target: Any) -> Any:
        return target[:1]
