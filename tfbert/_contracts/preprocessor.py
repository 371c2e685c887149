"""How a model is given its texts and labels, in training and in use alike."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._checkpoints.generation import Generation
from tfbert._checkpoints.tokenizer import CheckpointTokenizer
from tfbert._data.batching.long_texts import head_and_tail, in_windows
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.batching.tokens import Tokens, tokenize, tokenize_cached
from tfbert._data.columns.examples import Examples, Texts
from tfbert._data.columns.token_ids import are_ids, check_ids, warn_of_bare_ids
from tfbert._data.readers.table import TEXT

_CUT = ("head", "blocks")  # the ways with long texts in which the tokenizer truncates
_NO_LIMIT = 1 << 30
_MANY_UNKNOWN = 0.02  # as a share of the tokens
_BLOCK = 1 << 22  # token ids that are compared at once

Where = Callable[[int], str]  # names an example's place in its file


@dataclass(frozen=True)
class Preprocessor:
    """For a task with one target for each text or pair.

    Other tasks have subclasses, with a further field for each of their own settings.
    """

    takes_pairs: ClassVar[bool] = True
    fixed_long_texts: ClassVar[str | None] = None  # the task's way with long texts, if it has one
    long_text_choices: ClassVar[tuple[str, ...]] = ("head", "head_tail", "windows")
    usual_long_texts: ClassVar[str] = "head"
    takes_prefix: ClassVar[bool] = True

    checkpoint: Checkpoint
    max_length: int
    long_texts: str = "head"
    overlap: int | None = None
    prefix: str | None = None

    @classmethod
    def choose(
        cls, checkpoint: Checkpoint, task: str, asked: Mapping[str, Any], pairs: bool
    ) -> Self:
        """`asked` has those of the PREPROCESSING settings that are not left to tfbert."""
        max_length = checkpoint.max_length(asked.get("max_length"), pairs)
        long_texts = cls.fixed_long_texts or asked.get("long_texts", cls.usual_long_texts)
        allowed = ("head", long_texts) if cls.fixed_long_texts else cls.long_text_choices
        if asked.get("long_texts", long_texts) not in allowed:
            raise TfbertError(
                f"long_texts is {asked['long_texts']}, which {task} does not have. Remove it."
            )
        for name in asked:
            if name not in cls.setting_names():
                raise TfbertError(f"{name} is not for {task}. Remove it.")
        chosen = {**asked, "max_length": max_length, "long_texts": long_texts}
        if checkpoint.sentence and cls.takes_prefix:
            chosen.setdefault("prefix", checkpoint.sentence.default_prompt)
        if long_texts == "windows":
            chosen.setdefault("overlap", max_length // 4)
        elif "overlap" in asked:
            raise TfbertError("overlap is only for long_texts windows. Remove it.")
        most_overlap = (max_length - 2) * 3 // 4
        if chosen.get("overlap", 0) > most_overlap:
            raise TfbertError(
                f"overlap is too large for {max_length} tokens. Set it to {most_overlap} or less."
            )
        preprocessor = cls(checkpoint, **chosen)
        preprocessor.require_fit(pairs)
        prefix = preprocessor.prefix
        if prefix and len(preprocessor.tokenizer.encode(prefix)) >= max_length:
            raise TfbertError(
                f"the prefix alone fills {max_length} tokens. Raise {option('max_length')}."
            )
        return preprocessor

    @classmethod
    def setting_names(cls) -> list[str]:
        left_out = ("checkpoint",) if cls.takes_prefix else ("checkpoint", "prefix")
        return [each.name for each in fields(cls) if each.name not in left_out]

    def saved_tokenizer(self, tokenizer: CheckpointTokenizer) -> CheckpointTokenizer:
        """Return the tokenizer with which transformers gives the ids that training used."""
        return tokenizer

    def for_records(self, texts: Texts) -> Texts:
        """Return the texts, with any further columns that the labels need to word their records."""
        return texts

    @property
    def settings(self) -> dict[str, Any]:
        """Those from which `choose` makes this preprocessor again."""
        values = {name: getattr(self, name) for name in self.setting_names()}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def generation(self) -> Generation:
        return Generation()

    @cached_property
    def tokenizer(self) -> Tokenizer:
        limit = self.max_length if self.long_texts in _CUT else _NO_LIMIT
        return self.checkpoint.tokenizer.cut_at(limit)

    def require_fit(self, pairs: bool) -> None:
        if pairs and not (self.takes_pairs and self.long_texts == "head"):
            subject = f"long_texts {self.long_texts}" if self.takes_pairs else "this task"
            raise TfbertError(
                f"{subject} takes single texts, and not pairs. Give {option('text')} one column."
            )
        self.checkpoint.max_length(self.max_length, pairs)

    def check(self, texts: Texts, where: Where) -> int:
        """Refuse unusable texts, and return how many rows of token ids lack special tokens."""
        if len(texts) == 2:
            self.require_fit(pairs=True)
        return check_ids(self.tokenizer, texts[0], where) if are_ids(texts[0]) else 0

    def tokens(self, texts: Texts, use_cache: bool = False) -> Tokens:
        tokens = self._tokenize(texts, use_cache)
        if self.long_texts in _CUT:
            return tokens
        self.require_fit(pairs=bool((tokens.first_lengths < tokens.lengths).any()))
        if self.long_texts == "head_tail":
            return head_and_tail(tokens, self.max_length)
        return in_windows(tokens, self.max_length, self.overlap or 0)

    def in_blocks(self, examples: Examples) -> Examples:
        """Return the examples with any long text as several, if that is the way with those."""
        return examples

    def tokenize_split(
        self, examples: Examples, targets: np.ndarray, use_cache: bool = False
    ) -> TokenizedSplit:
        """Return labelled examples, ready to be batched."""
        warn_of_bare_ids(examples.table.source, self.check(examples.texts, examples.where))
        tokens = self.tokens(examples.texts, use_cache)
        return self._split(examples, tokens, targets, use_cache)

    def warnings(self, tokens: Tokens, targets: np.ndarray | None, source: str) -> Iterator[str]:
        """Yield signs that the tokenizer does not suit the data."""
        unknown = 0
        for start in range(0, len(tokens.ids), _BLOCK):
            unknown += int((tokens.ids[start : start + _BLOCK] == self.unknown_id).sum())
        share = unknown / max(1, len(tokens.ids) - 2 * len(tokens))
        if share > _MANY_UNKNOWN:
            yield (
                f"{share:.0%} of the tokens in {source} are unknown to the model. Check the file's "
                "encoding, or choose a model for its language."
            )

    def input_warnings(self, texts: Texts) -> list[str]:
        """Return signs that texts to predict are not what the model is for."""
        return []

    @property
    def text_to_fill(self) -> str:
        """What must stand before a plain text for the model to predict anything from it."""
        return ""

    @cached_property
    def unknown_id(self) -> int:
        """The id of the unknown token, or -1 if every text can be spelled."""
        for name in (getattr(self.tokenizer.model, "unk_token", None), "<unk>", "[UNK]"):
            if name and self.tokenizer.token_to_id(name) is not None:
                return self.tokenizer.token_to_id(name)
        return -1

    def count_cut_outputs(self, outputs: np.ndarray) -> int:
        """Return how many of the model's outputs were ended by its limit, and not by itself."""
        return 0

    def cut_outputs_warning(self, count: int, total: int) -> str:
        return (
            f"{count:,} of {total:,} outputs were cut at {self.generation.most_tokens} tokens. "
            f"Raise {option('max_target_length')}, unless they only repeat themselves."
        )

    def _tokenize(self, texts: Texts, use_cache: bool) -> Tokens:
        return self._tokenize_as_given((with_prefix(self.prefix, texts[0]), *texts[1:]), use_cache)

    def _tokenize_as_given(self, texts: Texts, use_cache: bool) -> Tokens:
        if are_ids(texts[0]):
            return tokenize(self.tokenizer, texts)
        end_tokens = self.max_length if self.long_texts == "head_tail" else None
        if use_cache:
            return tokenize_cached(self.tokenizer, texts, end_tokens)
        return tokenize(self.tokenizer, texts, end_tokens)

    def _split(
        self, examples: Examples, tokens: Tokens, targets: np.ndarray, use_cache: bool
    ) -> TokenizedSplit:
        return TokenizedSplit(tokens, targets, examples.texts, np.arange(len(examples)))


def with_prefix(prefix: str | None, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Ready token ids get no prefix."""
    if not prefix or are_ids(column):
        return column
    return pc.binary_join_element_wise(pa.scalar(prefix, TEXT), column, pa.scalar("", TEXT))
