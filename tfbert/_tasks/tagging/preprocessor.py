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
from tfbert._data.readers.table import is_list
from tfbert._tasks.tagging.pipeline_words import tokenize_whole_texts, word_spans


class TaggedSplit(TokenizedSplit):
    def _inputs_and_targets(self, step: Step) -> tuple[Batch, np.ndarray]:
        assert self.token_targets
        return assemble(self.tokens, step), laid_out(self.token_targets, step, IGNORED)


class WordPreprocessor(Preprocessor):
    takes_pairs = False
    fixed_long_texts = "windows"  # every word needs a tag, so none can be cut off
    takes_prefix = False

    @property
    def follows_pipeline(self) -> bool:
        """Whether a raw text's words are those of transformers' pipeline.

        A run's are those by which it was trained.
        """
        return self.checkpoint.is_published and self.checkpoint.tokenizer.is_fast

    def saved_tokenizer(self, tokenizer: CheckpointTokenizer) -> CheckpointTokenizer:
        return tokenizer if self.follows_pipeline else tokenizer.for_tagging()

    def for_records(self, texts: Texts) -> Texts:
        if not self.follows_pipeline or is_list(texts[0]):
            return texts
        return texts[0], word_spans(self.tokenizer, texts[0], self.unknown_id)

    def _tokenize(self, texts: Texts, use_cache: bool) -> Tokens:
        if self.follows_pipeline and not is_list(texts[0]):
            return tokenize_whole_texts(self.tokenizer, texts[0], self.unknown_id)
        return tokenize_words(self.tokenizer, texts[0])

    def _split(
        self, examples: Examples, tokens: Tokens, targets: np.ndarray, use_cache: bool
    ) -> TokenizedSplit:
        tags = np.full(len(tokens.ids), IGNORED, np.int32)
        tags[tokens.words] = np.concatenate(list(targets))
        rows = np.arange(len(examples))
        return TaggedSplit(tokens, targets, examples.texts, rows, replace(tokens, ids=tags))
