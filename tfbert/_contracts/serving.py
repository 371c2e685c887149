"""What a task's `serving.py` is given, to turn token ids into a SavedModel's results."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tfbert._contracts.preprocessor import Preprocessor
from tfbert._models import Tensors


@dataclass(frozen=True)
class ServedModel:
    preprocessor: Preprocessor
    logits: Callable[[Tensors], Any]  # from the padded inputs

    @property
    def vocabulary(self) -> list[str]:
        """The token of each row of the embeddings, or "" for a row that pads it."""
        tokenizer = self.preprocessor.tokenizer
        size = self.preprocessor.checkpoint.architecture.embeddings.vocab_size
        return [tokenizer.id_to_token(token_id) or "" for token_id in range(size)]
