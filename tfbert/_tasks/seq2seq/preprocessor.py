"""Sources with their prefix, targets as the decoder's tokens, and generated tokens as text."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tfbert._base.console import say
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._checkpoints.generation import Generation, unsupported_fields
from tfbert._contracts.preprocessor import Preprocessor
from tfbert._data.batching.batch import Batch, Step, assemble
from tfbert._data.batching.plan_base import Sizes
from tfbert._data.batching.targets import assemble_targets
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.batching.tokens import Tokens, tokenize, tokenize_cached
from tfbert._data.columns.examples import Examples, objects
from tfbert._data.columns.token_ids import IDS, check_ids, warn_of_bare_ids
from tfbert._data.readers.table import TEXT


class Seq2SeqSplit(TokenizedSplit):
    def sizes(self, multiple: int = 1) -> Sizes:
        assert self.token_targets
        return Sizes(self.tokens.lengths, multiple, self.tokens.window, self.token_targets.lengths)

    def _inputs_and_targets(self, step: Step) -> tuple[Batch, np.ndarray]:
        assert self.token_targets
        side, targets = assemble_targets(self.token_targets, step)
        return assemble(self.tokens, step)._replace(target=side), targets

    @property
    def truncated_targets(self) -> int:
        assert self.token_targets
        return int(self.token_targets.truncated.sum())


@dataclass(frozen=True)
class Seq2SeqPreprocessor(Preprocessor):
    takes_pairs = False
    fixed_long_texts = "head"
    # The checkpoint's generation config has their defaults.
    max_target_length: int = 0
    beams: int = 0

    @classmethod
    def choose(
        cls, checkpoint: Checkpoint, task: str, asked: Mapping[str, Any], pairs: bool
    ) -> Self:
        _require_known_search(checkpoint, has_own_search="beams" in asked)
        own = checkpoint.generation
        most = checkpoint.architecture.positions.most_tokens
        defaults = {"max_target_length": min(own.most_tokens, most), "beams": own.beams}
        chosen = super().choose(checkpoint, task, {**defaults, **asked}, pairs)
        if chosen.max_target_length > most:
            raise TfbertError(
                f"{checkpoint.source} has positions for {most} tokens. Set "
                f"{option('max_target_length')} to {most} or less."
            )
        if not chosen.prefix:
            return replace(chosen, prefix=None)
        prefix = chosen.prefix if chosen.prefix[-1].isspace() else f"{chosen.prefix} "
        return replace(chosen, prefix=prefix)

    @property
    def generation(self) -> Generation:
        own = self.checkpoint.generation
        return replace(own, most_tokens=self.max_target_length, beams=self.beams)

    def decode(self, ids: Iterable[int]) -> str:
        real_ids = [int(token_id) for token_id in ids if token_id >= 0]
        text = self.tokenizer.decode(real_ids, skip_special_tokens=True)
        for spaced in self.checkpoint.tokenizer.closed_up:
            text = text.replace(spaced, spaced.strip())
        return text

    def warnings(self, tokens: Tokens, targets: np.ndarray | None, source: str) -> Iterator[str]:
        yield from super().warnings(tokens, targets, source)
        if targets is None:
            return
        texts = [target for target in targets if isinstance(target, str)]
        lost = self._unwritable_characters(texts)
        affected = [text for text in texts if not lost.isdisjoint(text)]
        if affected:
            yield (
                f"{len(affected):,} of {len(texts):,} targets in {source} have characters that "
                f"this model's tokenizer cannot write: {listing(map(repr, sorted(lost)))}. Its "
                "outputs will lack them. Replace them in the targets, or choose a model with "
                "another vocabulary."
            )

    def count_cut_outputs(self, outputs: np.ndarray) -> int:
        return sum(output.hit_limit for output in outputs)

    def _unwritable_characters(self, texts: list[str]) -> set[str]:
        tokenizer = self.tokenizer
        characters: set[str] = set()
        for text in texts:
            characters.update(text)
        lost = {
            character
            for character in characters
            if self.unknown_id in tokenizer.encode(character, add_special_tokens=False).ids
        }
        if "\n" in characters and "\n" not in tokenizer.decode(tokenizer.encode("a\nb").ids):
            lost.add("\n")
        return lost

    def _split(
        self, examples: Examples, tokens: Tokens, targets: np.ndarray, use_cache: bool
    ) -> TokenizedSplit:
        tokenizer = self.checkpoint.tokenizer.cut_at(self.max_target_length)
        if isinstance(targets[0], str):
            to_tokens = tokenize_cached if use_cache else tokenize
            target_tokens = to_tokens(tokenizer, (pa.chunked_array([targets], TEXT),))
        else:
            column = pa.chunked_array([list(targets)], IDS)
            warn_of_bare_ids("the targets", check_ids(tokenizer, column, examples.where))
            target_tokens = tokenize(tokenizer, (column,))
            targets = objects([self.decode(ids) for ids in targets])  # scores compare texts
        rows = np.arange(len(examples))
        return Seq2SeqSplit(tokens, targets, examples.texts, rows, target_tokens)


def _require_known_search(checkpoint: Checkpoint, has_own_search: bool) -> None:
    names = listing(unsupported_fields(checkpoint.generation_config))
    if names and not has_own_search:
        raise TfbertError(
            f"{checkpoint.source} generates with {names}, which tfbert lacks. To search without, "
            f"give {option('beams', 1)} or more."
        )
    if names:
        say("Dropped", f"the checkpoint's {names}, since {option('beams')} is given")
