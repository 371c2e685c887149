"""Texts whose masks are drawn as each step is put together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._data.batching.batch import FILLER, Batch, Step, assemble
from tfbert._data.batching.ranges import ranges
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.batching.tokens import Tokens
from tfbert._data.columns.examples import Examples, Texts
from tfbert._data.columns.token_ids import IGNORED, are_ids
from tfbert._tasks.mlm.blocks import in_blocks
from tfbert._tasks.mlm.masks import Masking, most_masks

_FIXED_SEEDS = (0, 0)


@dataclass(frozen=True, kw_only=True)
class MaskedSplit(TokenizedSplit):
    masking: Masking
    is_fixed: bool = False  # whether every epoch has the same masks

    def repeatable(self) -> Self:
        return replace(self, is_fixed=True)

    def reference_targets(self) -> list[Any]:
        lengths = self.tokens.lengths
        ids = self.tokens.ids[ranges(self.tokens.starts, lengths)]
        positions = ranges(np.zeros_like(lengths), lengths)
        masked = self.masking.apply(ids, np.repeat(self.rows, lengths), positions, _FIXED_SEEDS)
        labels = np.full_like(ids, IGNORED)
        labels[masked.masked_positions] = ids[masked.masked_positions]
        by_text = (np.split(array, np.cumsum(lengths)[:-1]) for array in (masked.ids, labels))
        return [
            {"ids": i.tolist(), "labels": own.tolist()} for i, own in zip(*by_text, strict=True)
        ]

    def _inputs_and_targets(self, step: Step) -> tuple[Batch, np.ndarray]:
        batch = assemble(self.tokens, step)
        slots = np.concatenate([group.ravel() for group in batch.sequence_ids])
        rows = np.where(slots == FILLER, FILLER, self.rows[step.examples[slots]])
        seeds = _FIXED_SEEDS if self.is_fixed else step.seeds
        ids, masked_positions = self.masking.apply(batch.token_ids, rows, batch.positions, seeds)
        padding = (0, most_masks(len(ids), len(step.examples)) - len(masked_positions))
        targets = np.pad(batch.token_ids[masked_positions], padding, constant_values=IGNORED)
        return batch._replace(
            token_ids=ids, masked_positions=np.pad(masked_positions, padding).astype(np.int32)
        ), targets


class MaskingPreprocessor(Preprocessor):
    takes_pairs = False
    takes_prefix = False
    long_text_choices = ("blocks", "head")
    usual_long_texts = "blocks"

    def in_blocks(self, examples: Examples) -> Examples:
        if self.long_texts != "blocks" or are_ids(examples.texts[0]):
            return examples
        tokenizer = self.checkpoint.tokenizer
        if (
            not tokenizer.is_fast
            and not self.tokens(examples.texts, use_cache=True).truncated.any()
        ):
            return examples
        fix = f"Give shorter texts, or {option('long_texts', 'head')}"
        tokenizer.require_fast("a long text is cut into blocks by its tokens' offsets", fix)
        return in_blocks(examples, tokenizer.cut_at(None), self.max_length)

    @cached_property
    def masking(self) -> Masking:
        tokenizer = self.tokenizer
        mask_id = tokenizer.token_to_id(self.checkpoint.tokenizer.mask_token or "")
        if mask_id is None:
            raise TfbertError(f"the tokenizer of {self.checkpoint.source} has no mask token.")
        added = tokenizer.get_added_tokens_decoder()
        special_ids = [*tokenizer.encode("").ids, *(i for i in added if added[i].special)]
        return Masking(mask_id, np.array(special_ids), tokenizer.get_vocab_size())

    def spelled(self, token_id: int) -> str:
        return self.tokenizer.decode([token_id], skip_special_tokens=False)

    @property
    def text_to_fill(self) -> str:
        return f"{self.checkpoint.tokenizer.mask_token} "

    def input_warnings(self, texts: Texts) -> list[str]:
        token = self.checkpoint.tokenizer.mask_token
        if self.masking.mask_id in self.tokens(tuple(column[:100] for column in texts)).ids:
            return []
        return [
            f"this model only fills masks, and the first texts have no {token}. To label texts, "
            f"fine-tune it first; to embed them, add {option('pooling', 'mean')}."
        ]

    def _split(
        self, examples: Examples, tokens: Tokens, targets: np.ndarray, use_cache: bool
    ) -> TokenizedSplit:
        rows = np.arange(len(examples))
        return MaskedSplit(tokens, targets, examples.texts, rows, masking=self.masking)
