"""The checkpoint's own tokenizer, as transformers builds it.

transformers merges several files with its classes' defaults, so no one file is the truth, and it
takes seconds to import. It is asked once, in a child process, and its answer is cached.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self, cast

from tokenizers import Tokenizer

from tfbert._base.cache import CHECKSUM, NoCache, cached, cached_files
from tfbert._base.errors import TfbertError, clip, raise_write_failure
from tfbert._base.files import to_json
from tfbert._base.imports import using_the_wait
from tfbert._base.processes import run_script
from tfbert._checkpoints.python_tokenizer import PythonTokenizer

_SENTENCEPIECE_MODELS = ("sentencepiece.bpe.model", "spiece.model", "spm.model")
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", *_SENTENCEPIECE_MODELS)
_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
TOKENIZER_FILES = (*_VOCABULARIES, "merges.txt", "bpe.codes", *_SETTINGS)
_SPACED = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")
_FACTS = "facts.json"
_LACKS_A_PACKAGE = 3  # the worker's exit status
_NO_LIMIT = 1_000_000  # transformers writes a huge number in place of none


@dataclass(frozen=True)
class CheckpointTokenizer:
    files: dict[str, bytes]  # what `save_pretrained` wrote
    pad_id: int | None
    gives_segments: bool
    truncation_side: str
    splits_special_tokens: bool

    @cached_property
    def _config(self) -> dict[str, Any]:
        return json.loads(self.files["tokenizer_config.json"])

    @property
    def closed_up(self) -> tuple[str, ...]:
        """The strings whose spaces are removed from decoded text, in this order."""
        return _SPACED if self._config.get("clean_up_tokenization_spaces") else ()

    @property
    def is_fast(self) -> bool:
        """Whether the `tokenizers` library runs it. If not, it has no offsets."""
        return "tokenizer.json" in self.files

    def require_fast(self, needing: str, fix: str) -> None:
        if not self.is_fast:
            raise TfbertError(
                f"{needing}, and this model's {self._config.get('tokenizer_class')} exists only in "
                f"Python. {fix}."
            )

    def cut_at(self, max_length: int | None) -> Tokenizer:
        if self.is_fast:
            tokenizer = Tokenizer.from_buffer(self.files["tokenizer.json"])
        else:
            tokenizer = cast(Tokenizer, PythonTokenizer(self.files))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = self.splits_special_tokens
        if max_length:
            tokenizer.enable_truncation(max_length, direction=self.truncation_side)
        return tokenizer

    def with_config(self, **settings: Any) -> Self:
        """Return a copy with these entries in its tokenizer_config.json."""
        changed = {"tokenizer_config.json": to_json(self._config | settings, indent=2).encode()}
        return replace(self, files=self.files | changed)

    @cached_property
    def special_token_counts(self) -> dict[int, int]:
        """How many are added to one text, and to two."""
        tokenizer = self.cut_at(None)
        return {texts: tokenizer.num_special_tokens_to_add(texts == 2) for texts in (1, 2)}

    @property
    def own_max_length(self) -> int | None:
        length = self._config.get("model_max_length")
        return length if type(length) is int and length < _NO_LIMIT else None

    @property
    def mask_token(self) -> str | None:
        token = self._config.get("mask_token")
        return token.get("content") if isinstance(token, dict) else token

    def lower_casing(self) -> Self:
        """Return a copy that lower-cases each text before all else."""
        self.require_fast("do_lower_case needs a fast tokenizer", "Choose another model")
        saved = json.loads(self.files["tokenizer.json"])
        steps = [{"type": "Lowercase"}, *filter(None, [saved["normalizer"]])]
        saved["normalizer"] = {"type": "Sequence", "normalizers": steps}
        return replace(self, files=self.files | {"tokenizer.json": to_json(saved).encode()})

    def without_mask_at(self, rows: int) -> Self:
        """Return a copy to which the mask is plain text, if its id is just past the embeddings."""
        if not self.is_fast or self.cut_at(None).token_to_id(self.mask_token or "") != rows:
            return self
        saved = json.loads(self.files["tokenizer.json"])
        saved["added_tokens"] = [each for each in saved["added_tokens"] if each["id"] != rows]
        if isinstance(saved["model"]["vocab"], dict):
            saved["model"]["vocab"].pop(self.mask_token, None)
        return replace(self, files=self.files | {"tokenizer.json": to_json(saved).encode()})

    def for_tagging(self) -> Self:
        """Return a copy that puts a space before each word, if the vocabulary is byte-level.

        Such a tagger is trained with that space before every word, the first too.
        """
        if not self.is_fast:
            return self
        saved = json.loads(self.files["tokenizer.json"])
        if (saved["pre_tokenizer"] or {}).get("type") != "ByteLevel":
            return self
        # transformers builds RoBERTa's tokenizer from the config, and ModernBERT's from this file.
        saved["pre_tokenizer"]["add_prefix_space"] = True
        changed = {"tokenizer.json": to_json(saved).encode()}
        return replace(self, files=self.files | changed).with_config(add_prefix_space=True)

    def save(self, folder: Path, config: dict[str, Any]) -> None:
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        facts = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "files"}
        with suppress(NoCache):  # this only saves the next command a few seconds
            files = self.files | {_FACTS: json.dumps(facts).encode()}
            cached_files(_key(folder, config, options={}), files)


def has_vocabulary(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _VOCABULARIES)


def open_tokenizer(
    folder: Path, config: dict[str, Any], source: str, **options: Any
) -> CheckpointTokenizer:
    """Return the folder's tokenizer. `options` override those in its tokenizer_config.json."""
    if not has_vocabulary(folder):
        raise TfbertError(
            f"{source} has no tokenizer. Copy in the tokenizer.json or vocab.txt that its weights "
            "were trained with."
        )

    def run_worker(entry: Path) -> None:
        script = Path(__file__).with_name("tokenizer_worker.py")
        arguments = (folder, entry, _FACTS, config["model_type"], json.dumps(options))
        child = using_the_wait(lambda: run_script(script, *arguments))
        if child.returncode == _LACKS_A_PACKAGE:
            reason = clip(child.stdout.strip().partition(" See http")[0], 300)
            raise TfbertError(f"the tokenizer of {source} needs another package. {reason}")
        if child.returncode:
            raise_write_failure(child.stdout)
            reason = clip(child.stdout.strip() or child.stderr.strip()[-200:], 200)
            raise TfbertError(
                f"the tokenizer of {source} is damaged or unsupported ({reason}). "
                "Download or copy the checkpoint again."
            )

    entry = cached(_key(folder, config, options), run_worker)
    files = {file.name: file.read_bytes() for file in entry.iterdir() if file.name != CHECKSUM}
    return CheckpointTokenizer(files=files, **json.loads(files.pop(_FACTS)))


def _key(folder: Path, config: dict[str, Any], options: dict[str, Any]) -> str:
    facts = version("transformers"), config["model_type"], config.get("tokenizer_class"), options
    digest = hashlib.sha256(repr(facts).encode())
    for name in TOKENIZER_FILES:
        file = folder / name
        if file.is_file():
            digest.update(name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return f"tokenizer-{digest.hexdigest()[:32]}"
