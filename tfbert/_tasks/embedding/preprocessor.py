"""Each text by itself, after the embedder's prompt."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._checkpoints.sentence_files import SentenceSettings
from tfbert._contracts.preprocessor import Preprocessor, with_prefix
from tfbert._data.batching.batch import Batch, Step, assemble
from tfbert._data.batching.parts import as_parts
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.examples import Examples, Texts


class PromptPreprocessor(Preprocessor):
    """For single texts. `prefix` is the prompt, to the letter."""

    takes_pairs = False
    fixed_long_texts = "head"

    @classmethod
    def choose(
        cls, checkpoint: Checkpoint, task: str, asked: Mapping[str, Any], pairs: bool
    ) -> Self:
        chosen = super().choose(checkpoint, task, asked, pairs)
        prefix = chosen.prefix
        embedder = checkpoint.architecture.embedder
        assert embedder
        skipped = 0
        if prefix and not embedder.pools_prompt:
            skipped = len(chosen.tokenizer.encode(prefix)) - 1  # all but the end token
        checkpoint = checkpoint.with_embedder(replace(embedder, skipped_tokens=skipped))
        return replace(chosen, checkpoint=checkpoint)

    @property
    def sentence(self) -> SentenceSettings:
        assert self.checkpoint.sentence
        return self.checkpoint.sentence

    def _tokenize(self, texts: Texts, use_cache: bool) -> Tokens:
        columns = []
        for prompt, column in zip(self._prompts(len(texts)), texts, strict=True):
            columns.append(self._tokenize_as_given((with_prefix(prompt, column),), use_cache))
        return columns[0] if len(columns) == 1 else as_parts(columns)

    def _prompts(self, columns: int) -> list[str | None]:
        return [self.prefix] * columns


class PairPreprocessor(PromptPreprocessor):
    """For texts of one kind, which are compared."""

    def require_fit(self, pairs: bool) -> None:
        """The texts of a pair are never joined."""


class QueryPreprocessor(PairPreprocessor):
    """For a query and its documents, each with the embedder's prompt for its kind."""

    def _prompts(self, columns: int) -> list[str | None]:
        sentence = self.sentence
        if columns == 1 or self.prefix != sentence.default_prompt:
            return super()._prompts(columns)
        prompts = [sentence.query_prompt, *[sentence.document_prompt] * (columns - 1)]
        embedder = self.checkpoint.architecture.embedder
        if embedder and not embedder.pools_prompt and set(prompts) != {self.prefix}:
            raise TfbertError(
                "this embedder leaves its prompts out of its pooling, so one batch cannot hold "
                f"both its queries and its documents. Give one {option('prefix')} for all, or '' "
                "for none."
            )
        return prompts

    def _split(
        self, examples: Examples, tokens: Tokens, targets: np.ndarray, use_cache: bool
    ) -> TokenizedSplit:
        return MatchingSplit(tokens, targets, examples.texts, np.arange(len(examples)))


class MatchingSplit(TokenizedSplit):
    def _inputs_and_targets(self, step: Step) -> tuple[Batch, np.ndarray]:
        """A slot's target has the numbers of its own text, its query and its positive."""
        numbers = self.targets[step.examples]
        own = numbers[np.arange(len(numbers)), step.parts]
        return assemble(self.tokens, step), np.stack([own, numbers[:, 0], numbers[:, 1]], axis=1)
