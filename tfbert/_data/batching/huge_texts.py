"""Huge texts are cut before they are tokenized, since a tokenizer takes 200 bytes a character.

Far more is kept than the model reads, so the ids are those that the whole text would give.
"""

from copy import copy
from functools import cached_property

from tokenizers import Tokenizer

HUGE_CHARACTERS = 1 << 17
_PAIR_CHARACTERS_A_TOKEN = 64
_MARGIN_TOKENS = 64  # a cut changes the tokens that lie next to it


class Shortener:
    def __init__(self, tokenizer: Tokenizer, end_tokens: int | None) -> None:
        """With `end_tokens`, so many tokens of both ends are kept. Otherwise truncation decides."""
        self._tokenizer = tokenizer
        self._keeps_both_ends = end_tokens is not None
        truncation = tokenizer.truncation or {}
        self._keeps_start = truncation.get("direction") != "left"
        self._limit = end_tokens or truncation.get("max_length")

    def shortened(self, columns: list[list[str]]) -> list[list[str]]:
        """Return one column of texts, or the two of pairs, without most of what will be dropped."""
        if self._limit is None:
            return columns
        # For a pair, the tokenizer builds every combination of the two texts' dropped pieces.
        most = HUGE_CHARACTERS if len(columns) == 1 else _PAIR_CHARACTERS_A_TOKEN * self._limit
        if all(max(map(len, column)) <= most for column in columns):
            return columns
        rows = (
            self._shorten(row, self._limit) if self._is_huge(row, most) else row
            for row in zip(*columns, strict=True)
        )
        return [list(column) for column in zip(*rows, strict=True)]

    def cut(self, text: str, extra_tokens: int = 0) -> str:
        """Return a text of any size without most of what truncation will drop."""
        if self._limit is None:
            return text
        return self._end(text, self._limit + _MARGIN_TOKENS + extra_tokens, self._keeps_start)

    def _is_huge(self, texts: tuple[str, ...], most: int) -> bool:
        return max(map(len, texts)) > HUGE_CHARACTERS or min(map(len, texts)) > most

    def _shorten(self, texts: tuple[str, ...], limit: int) -> tuple[str, ...]:
        tokens = limit + _MARGIN_TOKENS
        if self._keeps_both_ends:
            return tuple(self._ends(text, tokens) for text in texts)
        parts = [self._end(text, tokens, self._keeps_start) for text in texts]
        if len(texts) == 2 and min(map(self._count, parts)) > limit // 2:
            # Truncation gives an odd token to the longer text, so that one must stay the longer.
            longer = 0 if self._count(texts[0]) > self._count(texts[1]) else 1
            more = self._count(parts[1 - longer]) + _MARGIN_TOKENS
            parts[longer] = self._end(texts[longer], more, self._keeps_start)
        return tuple(parts)

    def _ends(self, text: str, tokens: int) -> str:
        start = self._end(text, tokens, is_start=True)
        end = self._end(text, tokens, is_start=False)
        return start + end if len(start) + len(end) < len(text) else text

    def _end(self, text: str, tokens: int, is_start: bool) -> str:
        """Return enough of the start or the end of `text` to give so many tokens."""
        size = 8 * tokens
        while size < len(text):
            part = text[:size] if is_start else text[-size:]
            if self._count(part) >= tokens:
                return part
            size *= 2
        return text

    def _count(self, text: str) -> int:
        pieces = (text[at : at + HUGE_CHARACTERS] for at in range(0, len(text), HUGE_CHARACTERS))
        return sum(len(self._uncut.encode(piece, add_special_tokens=False)) for piece in pieces)

    @cached_property
    def _uncut(self) -> Tokenizer:
        return uncut(self._tokenizer)


def uncut(tokenizer: Tokenizer) -> Tokenizer:
    """Return a copy that does not truncate."""
    whole = copy(tokenizer)
    whole.no_truncation()
    whole.encode_special_tokens = tokenizer.encode_special_tokens
    return whole
