"""Words to tokens. A word's first token carries its tag, and the loss ignores the others."""

from dataclasses import replace

import numpy as np

from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._data.batching.batch import Batch, Step, assemble, laid_out
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.batching.tokens import Tokens
from tfbert._data.batching.words import tokenize_words
from tfbert._data.columns.examples import Examples, Texts
from tfbert._data.columns.token_ids import IGNORED


class TaggedSplit(TokenizedSplit):
    def _inputs_and_targets(self, step: Step) -> tuple[Batch, np.ndarray]:
        assert self.token_targets
        return assemble(self.tokens, step), laid_out(self.token_targets, step, IGNORED)


class WordPreprocessor(Preprocessor):
    takes_pairs = False
    fixed_long_texts = "windows"  # every word needs a tag, so none can be cut off

    @classmethod
    def saved_tokenizer(cls, tokenizer: CheckpointTokenizer) -> CheckpointTokenizer:
        return tokenizer.for_tagging()

    def _tokenize(self, texts: Texts, use_cache: bool) -> Tokens:
        return tokenize_words(self.tokenizer, texts[0])

    def _split(
        self, examples: Examples, tokens: Tokens, targets: np.ndarray, use_cache: bool
    ) -> TokenizedSplit:
        tags = np.full(len(tokens.ids), IGNORED, np.int32)
        tags[tokens.words] = np.concatenate(list(targets))
        rows = np.arange(len(examples))
        return TaggedSplit(tokens, targets, examples.texts, rows, replace(tokens, ids=tags))
