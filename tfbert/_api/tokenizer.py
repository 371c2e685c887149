"""A checkpoint's tokenizer, for padded batches."""

import os
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from tfbert._base.console import say
from tfbert._base.errors import TfbertError
from tfbert._base.options import naming_keywords
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._config.run_config import checked
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._data.batching.batch import FILLER, assemble, padded_step
from tfbert._data.columns.examples import text_cells
from tfbert._data.readers.records import from_python


class Tokenizer:
    """Gives the token ids that transformers does. Get one from `Tokenizer.from_pretrained`."""

    def __init__(self, preprocessor: Preprocessor) -> None:
        self._preprocessor = preprocessor
        self.max_length = preprocessor.max_length

    @classmethod
    @naming_keywords()
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        max_length: int | None = None,
        revision: str | None = None,
    ) -> Self:
        checkpoint = open_checkpoint(checked("model", model), revision, weights=False)
        if max_length is None:
            max_length = checkpoint.inference_config.preprocessing.get("max_length")
        asked = None if max_length is None else checked("max_length", max_length)
        return cls(Preprocessor(checkpoint, checkpoint.max_length(asked)))

    @naming_keywords()
    def __call__(
        self, texts: str | Sequence[str] | Sequence[tuple[str, str]], *, length: int | None = None
    ) -> dict[str, np.ndarray]:
        """Return int32 `token_ids`, `padding_mask` and `segment_ids` for texts, or for pairs.

        Each is [texts, length]. By default `length` is that of the longest text.
        In `Dataset.map` it takes a tensor of texts, or a tuple of two.
        """
        if "tensorflow" in sys.modules:
            from tfbert._in_graph.mapped import are_in_a_graph

            if are_in_a_graph(texts):
                return self._in_a_graph(texts, length)
        table = from_python([texts] if isinstance(texts, str) else texts)
        if len(table.names) > 2:
            raise TfbertError("the tokenizer takes a list of texts, or of pairs of texts.")
        cells = text_cells(table, list(range(len(table.names))))
        self._preprocessor.check(cells, table.at)
        tokens = self._preprocessor.tokens(cells)
        if tokens.truncated.any():
            cut = f"{tokens.truncated.sum():,} of {len(tokens):,}"
            say("Truncated", f"{cut} texts, at {self.max_length} tokens")
        longest = int(tokens.lengths.max())
        if length is not None and length < longest:
            raise TfbertError(f"a text has {longest} tokens. Raise length, or lower max_length.")

        batch = assemble(tokens, padded_step(np.arange(len(tokens)), length or longest))
        is_real = batch.sequence_ids[0] != FILLER
        tokenizer = self._preprocessor.checkpoint.tokenizer
        ids = np.where(is_real, batch.token_ids.reshape(is_real.shape), tokenizer.pad_id or 0)
        segments = batch.segment_ids.reshape(is_real.shape)
        return {
            "token_ids": ids.astype(np.int32),
            "padding_mask": is_real.astype(np.int32),
            "segment_ids": segments if tokenizer.gives_segments else np.zeros_like(segments),
        }

    @cached_property
    def _in_a_graph(self) -> Any:
        from tfbert._in_graph.mapped import MappedTokenizer

        return MappedTokenizer(self._preprocessor.checkpoint.tokenizer, self.max_length)

    def decode(self, token_ids: Sequence[int]) -> str:
        """Return the text of one row of ids, without special tokens."""
        return self._preprocessor.tokenizer.decode(np.asarray(token_ids).tolist())
