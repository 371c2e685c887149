"""A tokenizer that transformers has only in Python, such as BERTweet's, made to act as a fast one.

Python splits a text into tokens. A fast tokenizer of the same vocabulary then numbers, truncates
and frames them. Its offsets mean nothing.
"""

import copy
import hashlib
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

from tokenizers import AddedToken, Encoding, Tokenizer, models, normalizers, processors

_Input = str | tuple[str, str]
_FIRST, _SECOND = -1, -2  # stand for the two texts among token ids


class PythonTokenizer:
    """Has the attributes of a `tokenizers.Tokenizer`."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self._splitter = _splitter(tuple(sorted(files.items())))
        self._fast = Tokenizer.from_str(self._splitter.fast)
        self.normalizer = normalizers.Lowercase() if self._splitter.lower_cases else None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fast, name)

    def __copy__(self) -> "PythonTokenizer":
        other = object.__new__(PythonTokenizer)
        vars(other).update(vars(self), _fast=copy.copy(self._fast))
        return other

    def to_str(self) -> str:
        """Return what tells it from any other tokenizer. No tokenizer can be made from that."""
        return self._fast.to_str() + self._splitter.digest

    def encode(
        self, text: str, pair: str | None = None, add_special_tokens: bool = True
    ) -> Encoding:
        return self.encode_batch([text if pair is None else (text, pair)], add_special_tokens)[0]

    def encode_batch(
        self, inputs: Sequence[_Input], add_special_tokens: bool = True
    ) -> list[Encoding]:
        split = self._splitter.split
        tokens = [split(each) if isinstance(each, str) else self._pair(*each) for each in inputs]
        return self._fast.encode_batch(
            tokens, is_pretokenized=True, add_special_tokens=add_special_tokens
        )

    encode_batch_fast = encode_batch

    def decode(self, ids: Sequence[int], skip_special_tokens: bool = True) -> str:
        return self._splitter.tokenizer.decode(ids, skip_special_tokens=skip_special_tokens)

    def _pair(self, text: str, pair: str) -> tuple[list[str], list[str]]:
        first = self._splitter.split(text)
        second = self._splitter.split(pair)
        rule = self._fast.truncation or {}
        if (rule.get("strategy"), rule.get("direction")) != ("longest_first", "right"):
            return first, second
        room = rule["max_length"] - self._fast.num_special_tokens_to_add(True)
        if len(first) < room - room // 2 or len(second) <= room // 2:
            return first, second
        # Python gives an odd token of room to the first text, and Rust to the longer one.
        return [*first, first[-1]], second[: room // 2]


class _Splitter:
    def __init__(self, files: tuple[tuple[str, bytes], ...]) -> None:
        from transformers import AutoTokenizer

        with tempfile.TemporaryDirectory() as folder:
            for name, content in files:
                Path(folder, name).write_bytes(content)
            self.tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self.digest = hashlib.sha256(repr(files).encode()).hexdigest()
        self._lock = Lock()  # MeCab has one buffer for all threads
        self.fast = self._fast_twin().to_str()
        self.lower_cases = self.split("A") == self.split("a")

    def split(self, text: str) -> list[str]:
        with self._lock:
            return self.tokenizer.tokenize(text)

    def _fast_twin(self) -> Tokenizer:
        python = self.tokenizer
        fast = Tokenizer(models.WordLevel(python.get_vocab(), python.unk_token))
        specials = python.all_special_tokens
        fast.add_special_tokens([AddedToken(token, single_word=True) for token in specials])
        fast.post_processor = processors.TemplateProcessing(
            single=self._template([_FIRST]),
            pair=self._template([_FIRST], [_SECOND]),
            special_tokens=list(zip(specials, python.all_special_ids, strict=True)),
        )
        return fast

    def _template(self, *texts: list[int]) -> list[str]:
        python = self.tokenizer
        ids = python.build_inputs_with_special_tokens(*texts)
        segments = python.create_token_type_ids_from_sequences(*texts)
        names = [
            {_FIRST: "$A", _SECOND: "$B"}.get(i) or python.convert_ids_to_tokens(i) for i in ids
        ]
        return [f"{name}:{segment}" for name, segment in zip(names, segments, strict=True)]


_splitter = lru_cache(maxsize=2)(_Splitter)
