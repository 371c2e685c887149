"""Classes of characters as `tokenizers` sees them, whose Unicode version is not TensorFlow's."""

import base64
import sys
from collections.abc import Iterable
from functools import cache
from itertools import groupby

import numpy as np
from tokenizers import Regex, normalizers, pre_tokenizers

_SURROGATES = range(0xD800, 0xE000)
SHORT_GRAPHEME = 5  # bytes; a longer one is looked up a character at a time


@cache
def every_character() -> str:
    return "".join(chr(code) for code in range(sys.maxunicode + 1) if code not in _SURROGATES)


def as_class(characters: Iterable[str]) -> str:
    """The inside of an RE2 character class."""
    codes = enumerate(sorted(set(map(ord, characters))))
    runs = ([code for _, code in run] for _, run in groupby(codes, lambda c: c[1] - c[0]))
    return "".join(rf"\x{{{run[0]:x}}}-\x{{{run[-1]:x}}}" for run in runs)


def as_literal(text: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


@cache
def class_of(pattern: str, before: str = "", after: str = "") -> str:
    """The characters that `pattern` matches when each stands between `before` and `after`."""
    text = before + f"{after}{before}".join(every_character()) + after
    found = pre_tokenizers.Split(Regex(pattern), "removed", invert=True).pre_tokenize_str(text)
    return as_class("".join(piece for piece, _ in found))


def whitespace() -> str:
    return class_of(r"\s+")


@cache
def punctuation() -> str:
    pieces = pre_tokenizers.BertPreTokenizer().pre_tokenize_str("aa".join(every_character()))
    return as_class(piece for piece, _ in pieces if len(piece) == 1)


@cache
def changed_characters(kind: str, **options: bool | None) -> dict[str, str]:
    """What a normalizer that works a character at a time makes of each one."""
    normalize = getattr(normalizers, kind)(**options).normalize_str
    pairs = ((old, normalize(old)) for old in every_character())
    return {old: new for old, new in pairs if new != old}


@cache
def grapheme() -> str:
    """A pattern for a grapheme, which may cut those too long to be looked up whole."""
    extends = class_of(r"(?<=a)\Y(?m:.)", before="\0a")
    prepends = class_of(r"(?m:.)\Y(?=a)", after="a\0")
    controls = class_of(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]\y(?=\x{301})", after="\u0301")
    return rf"\r\n|[{controls}]|[{prepends}]*[^{controls}][{extends}]*"


def replacements(charsmap: str) -> dict[bytes, bytes]:
    """The short keys in SentencePiece's table. `tokenizers` takes the shortest that matches."""
    blob = base64.b64decode(charsmap)
    end = 4 + int.from_bytes(blob[:4], "little")
    units = np.frombuffer(blob[4:end], "<u4").astype(np.int64)  # a darts-clone trie
    offsets = (units >> 10) << ((units & 0x200) >> 6)
    labels = np.arange(1, 256)
    found = {}
    open_keys = {b"": int(offsets[0])}
    for _ in range(SHORT_GRAPHEME):
        longer = {}
        for key, base in open_keys.items():
            children = np.minimum(base ^ labels, len(units) - 1)
            for child in children[units[children] & 0x800000FF == labels].tolist():
                spelled = key + bytes([child ^ base])
                below = child ^ int(offsets[child])
                if units[child] & 0x100:
                    start = end + int(units[below] & 0x7FFFFFFF)
                    found[spelled] = blob[start : blob.index(0, start)]
                else:
                    longer[spelled] = below
        open_keys = longer
    return found
