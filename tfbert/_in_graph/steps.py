"""The steps in a tokenizer.json, and whether a graph can follow them. No framework."""

import json
from dataclasses import dataclass
from typing import Any

from tokenizers.pre_tokenizers import ByteLevel

from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.tokenizer import CheckpointTokenizer

TokenizerStep = dict[str, Any]

_SPACES = ({"Regex": " {2,}"}, {"Regex": r"\s{2,}|[\n\r\t]"})
_QUOTES = ({"String": "``"}, {"String": "''"})
# Each known step, with the values that its options may have.
_KNOWN: dict[str, dict[str, tuple[Any, ...]]] = {
    "BertNormalizer": {},
    "Lowercase": {},
    "NFC": {},
    "NFKD": {},
    "StripAccents": {},
    "Precompiled": {},
    "Strip": {},
    "Replace": {"pattern": (*_SPACES, *_QUOTES), "content": (" ", '"')},
    "BertPreTokenizer": {},
    "WhitespaceSplit": {},
    "Metaspace": {"prepend_scheme": ("always", "never"), "split": (True,)},
    "ByteLevel": {"use_regex": (True,)},
    "WordPiece": {},
    "Unigram": {"byte_fallback": (False, None)},
    "BPE": {
        "dropout": (None, 0),
        "continuing_subword_prefix": ("", None),
        "end_of_word_suffix": ("", None),
        "ignore_merges": (False, None),
    },
}


@dataclass(frozen=True)
class TokenizerSteps:
    added: list[TokenizerStep]  # tokens that are found whole in the text
    normalizers: list[TokenizerStep]
    splitters: list[TokenizerStep]
    model: TokenizerStep

    @classmethod
    def of(cls, tokenizer: CheckpointTokenizer) -> "TokenizerSteps":
        saved = json.loads(tokenizer.files["tokenizer.json"])
        added = [
            token
            for token in saved["added_tokens"]
            if not (token["special"] and tokenizer.splits_special_tokens)
        ]
        splitters = _steps(saved["pre_tokenizer"], "pretokenizers")
        return cls(added, _steps(saved["normalizer"], "normalizers"), splitters, saved["model"])

    @property
    def needs_text_ops(self) -> bool:
        return any(step["type"] == "NFC" for step in self.normalizers)

    def unsupported(self) -> list[str]:
        found = [f"the single-word token {t['content']}" for t in self.added if t["single_word"]]
        for step in (*self.normalizers, *self.splitters, self.model):
            kind = step["type"]
            if kind not in _KNOWN:
                found.append(f"a {kind} step")
            for name, values in _KNOWN.get(kind, {}).items():
                if step.get(name) not in values:
                    found.append(f"{kind} with {name} {step.get(name)}")
        kinds = [step["type"] for step in self.normalizers]
        if "NFKD" in kinds and "StripAccents" not in kinds:  # the marks would need reordering
            found.append("NFKD without StripAccents")
        on_bytes = [step["type"] == "ByteLevel" for step in self.splitters]
        if self.model["type"] != "BPE":
            if any(on_bytes):
                found.append(f"{self.model['type']} on bytes")
        elif on_bytes != [True] or not self.model["vocab"].keys() >= set(byte_signs().values()):
            found.append("BPE without a token for each byte")
        return found


def byte_signs() -> dict[int, str]:
    """Return each UTF-8 byte's character: itself if printable, or else the next one over 255."""
    signs = sorted(ByteLevel.alphabet())
    stand_ins = (sign for sign in signs if ord(sign) > 255)
    every = {byte: chr(byte) if chr(byte) in signs else next(stand_ins) for byte in range(0xF5)}
    return {byte: sign for byte, sign in every.items() if byte not in (0xC0, 0xC1)}


def _steps(step: TokenizerStep | None, inner: str) -> list[TokenizerStep]:
    if step and step["type"] == "Sequence":
        return [found for part in step[inner] for found in _steps(part, inner)]
    return [step] if step else []


def require_graph_form(tokenizer: CheckpointTokenizer, fix: str = "Tokenize in Python") -> None:
    tokenizer.require_fast("this needs the tokenizer in a graph", fix)
    parts = TokenizerSteps.of(tokenizer).unsupported()
    if parts:
        raise TfbertError(
            f"this model's tokenizer has {listing(parts)}, which tfbert cannot put in a graph. "
            f"{fix}."
        )
