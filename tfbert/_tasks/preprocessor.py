"""How a model is given its texts and labels, in training and in use alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from tfbert._base.errors import TfbertError
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._config.run_config import PREPROCESSING
from tfbert._data.batching.long_texts import head_and_tail, in_windows
from tfbert._data.batching.tokens import Tokens, tokenize, tokenize_cached
from tfbert._data.batching.words import tokenize_words
from tfbert._data.columns.examples import Texts, objects
from tfbert._data.columns.token_ids import IDS, IGNORED, are_ids, check_ids, warn_of_bare_ids
from tfbert._data.readers.table import TEXT
from tfbert._tasks import Task

_WHOLE = 1 << 30
_TARGET_LENGTH = 256

Where = Callable[[int], str]  # names an example's place in its file


@dataclass(frozen=True)
class Preprocessor:
    checkpoint: Checkpoint
    head: str
    max_length: int
    long_texts: str = "head"
    overlap: int | None = None
    prefix: str | None = None
    max_target_length: int | None = None
    beams: int | None = None

    @classmethod
    def choose(
        cls, checkpoint: Checkpoint, task: Task, asked: Mapping[str, Any], pairs: bool = False
    ) -> Self:
        """`asked` has the settings in FEEDING, with None for those that are left to tfbert."""
        checkpoint.require_head_for(task.name, task.head)
        length, way = checkpoint.max_length(asked["max_length"], pairs), asked["long_texts"]
        fixed = {"text": way or "head", "token": "windows", "target": "head"}[task.head]
        if way not in (None, "head", fixed):
            raise TfbertError(f"long_texts is {way}, which {task.name} does not have. Remove it.")
        own = {"overlap": length // 4} if fixed == "windows" else {}
        if task.head == "target":
            own = {"prefix": 0, "max_target_length": _TARGET_LENGTH, "beams": 1}
        for name in PREPROCESSING[2:]:
            if asked[name] is not None and name not in own:
                owner = "long_texts windows" if name == "overlap" else "seq2seq"
                raise TfbertError(f"{name} is only for {owner}. Remove it.")
        chosen: Any = {n: usual if asked[n] is None else asked[n] for n, usual in own.items()}
        if "prefix" in chosen:
            words = chosen["prefix"] or ""
            chosen["prefix"] = words + " " * bool(words[-1:].strip()) or None
        if chosen.get("overlap", 0) > (most := (length - 2) * 3 // 4):
            raise TfbertError(
                f"overlap is too large for {length} tokens. Set it to {most} or less."
            )
        preprocessor = cls(checkpoint, task.head, length, fixed, **chosen)
        preprocessor.require_fit(pairs)
        if (
            preprocessor.prefix
            and len(preprocessor.tokenizer.encode(preprocessor.prefix)) >= length
        ):
            raise TfbertError(f"the prefix alone fills {length} tokens. Raise --max-length.")
        return preprocessor

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PREPROCESSING}

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self.checkpoint.tokenizer.cut_at(
            self.max_length if self.long_texts == "head" else _WHOLE
        )

    def require_fit(self, pairs: bool) -> None:
        if pairs and (self.head != "text" or self.long_texts != "head"):
            what = f"long_texts {self.long_texts}" if self.head == "text" else "this task"
            raise TfbertError(f"{what} takes single texts, and not pairs. Give --text one column.")
        self.checkpoint.max_length(self.max_length, pairs)

    def check(self, texts: Texts, where: Where) -> int:
        """Return how many rows of token ids lack their special tokens."""
        if len(texts) == 2:
            self.require_fit(pairs=True)
        return check_ids(self.tokenizer, texts[0], where) if are_ids(texts[0]) else 0

    def tokens(self, texts: Texts, keep: bool = False) -> Tokens:
        """With `keep`, the ids go to the cache. Ready ids get no prefix."""
        if self.head == "token":
            tokens = tokenize_words(self.tokenizer, texts[0])
        elif are_ids(texts[0]):
            tokens = tokenize(self.tokenizer, texts)
        else:
            if self.prefix:
                before, between = pa.scalar(self.prefix, TEXT), pa.scalar("", TEXT)
                texts = (pc.binary_join_element_wise(before, texts[0], between),)
            end_tokens = self.max_length if self.long_texts == "head_tail" else None
            tokens = (tokenize_cached if keep else tokenize)(self.tokenizer, texts, end_tokens)
        if self.long_texts == "head":
            return tokens
        self.require_fit(pairs=bool((tokens.first_lengths < tokens.lengths).any()))
        if self.long_texts == "head_tail":
            return head_and_tail(tokens, self.max_length)
        return in_windows(tokens, self.max_length, self.overlap or 0)

    def labels(
        self, tokens: Tokens, targets: np.ndarray, where: Where, keep: bool = False
    ) -> tuple[Tokens | None, np.ndarray]:
        """Labels as ids, where the head needs those, and the targets that scores compare with."""
        if tokens.words is not None:
            ids = np.full(len(tokens.ids), IGNORED, np.int32)
            ids[tokens.words] = np.concatenate(list(targets))
            return replace(tokens, ids=ids), targets
        if self.head != "target":
            return None, targets
        tokenizer = self.checkpoint.tokenizer.cut_at(self.max_target_length)
        if isinstance(targets[0], str):
            texts = (pa.chunked_array([targets], TEXT),)
            return (tokenize_cached if keep else tokenize)(tokenizer, texts), targets
        column = pa.chunked_array([list(targets)], IDS)
        warn_of_bare_ids("the targets", check_ids(tokenizer, column, where))
        return tokenize(tokenizer, (column,)), objects(list(map(self.decoded, targets)))

    def decoded(self, ids: Any) -> str:
        text = self.tokenizer.decode([int(i) for i in ids if i >= 0], skip_special_tokens=True)
        for spaced in self.checkpoint.tokenizer.closed_up:
            text = text.replace(spaced, spaced.strip())
        return text
