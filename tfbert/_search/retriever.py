"""An embedder as a search uses it: each side with its prompt, and a long document in passages."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from tfbert._base.errors import listing
from tfbert._base.files import to_json
from tfbert._base.options import option
from tfbert._config.run_config import checked
from tfbert._data.readers.table import TEXT
from tfbert._families.weights import checksum_of
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.search import embed, require_embedder
from tfbert._tasks.similarity import unit_rows

_OVERLAP = 0.25  # of a passage
_SPARE_TOKENS = 2  # since a passage by itself may be split otherwise at its edges


class Passages(NamedTuple):
    """Of some documents, in their order."""

    counts: np.ndarray  # for each document
    spans: np.ndarray  # [passages, 2], in characters
    vectors: np.ndarray


@dataclass(frozen=True)
class Retriever:
    model: LoadedModel
    query_prompt: str
    document_prompt: str
    splits_documents: bool  # if not, it reads only the start of a long one

    @classmethod
    def of(cls, model: LoadedModel, query_prefix: str | None = None) -> Self:
        require_embedder(model)
        sentence = model.spec.checkpoint.sentence
        assert sentence
        prompts = (sentence.query_prompt, sentence.document_prompt)
        if model.preprocessor.prefix != sentence.default_prompt:
            prompts = (model.preprocessor.prefix,) * 2
        query = prompts[0] if query_prefix is None else checked("prefix", query_prefix)
        return cls(model, query or "", prompts[1] or "", model.settings.get("long_texts") != "head")

    @property
    def similarity(self) -> str:
        assert self.model.spec.checkpoint.sentence
        return self.model.spec.checkpoint.sentence.similarity

    @property
    def width(self) -> int:
        assert self.model.spec.architecture.embedder
        return self.model.spec.architecture.embedder.width

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What a document's vectors depend on. An index stores it, so its form must not change."""
        spec = self.model.spec
        assert spec.architecture.embedder
        tensors = spec.tensors(seed=0)
        vocabulary = sorted(self.model.preprocessor.tokenizer.get_vocab().items())
        return {
            "weights": checksum_of(tensors[name] for name in sorted(tensors)),
            "vocabulary": hashlib.sha256(to_json(vocabulary).encode()).hexdigest()[:16],
            "pooling": list(spec.architecture.embedder.poolings),
            "width": self.width,
            "similarity": self.similarity,
            "document_prompt": self.document_prompt,
            "max_length": self.model.max_length,
            "passages": self.splits_documents,
        }

    def queries(self, texts: pa.ChunkedArray) -> np.ndarray:
        return embed(self.model.with_prompt(self.query_prompt), texts)

    def passages(self, documents: pa.ChunkedArray) -> Passages:
        model = self.model.with_prompt(self.document_prompt)
        tokens = model.preprocessor.tokens((documents,))
        texts = documents.to_pylist()
        spans = [[(0, len(text))] for text in texts]
        if self.splits_documents and tokens.truncated.any():
            for row in np.flatnonzero(tokens.truncated):
                spans[row] = self._spans(texts[row])
            pairs = zip(texts, spans, strict=True)
            parts = [text[start:end] for text, own in pairs for start, end in own]
            tokens = model.preprocessor.tokens((pa.chunked_array([parts], TEXT),))
        return Passages(
            np.array([len(own) for own in spans]),
            np.array([span for own in spans for span in own], np.int32),
            model.predictor.outputs(tokens),
        )

    @cached_property
    def _uncut(self) -> Any:
        tokenizer = self.model.spec.checkpoint.tokenizer
        tokenizer.require_fast(
            "passages need offsets", f"Read only each start, with {option('long_texts', 'head')}"
        )
        return tokenizer.cut_at(None)

    def _spans(self, text: str) -> list[tuple[int, int]]:
        """Return overlapping passages that fit the model, and that begin and end with words."""
        frame = len(self._uncut.encode(self.document_prompt))
        room = max(1, self.model.max_length - frame - _SPARE_TOKENS)
        encoding = self._uncut.encode(text, add_special_tokens=False)
        offsets = encoding.offsets
        words = np.array([-1 if word is None else word for word in encoding.word_ids])
        word_starts = np.flatnonzero(np.diff(words, prepend=-2))

        def at_a_word(token: int, above: int) -> int:
            start = int(word_starts[np.searchsorted(word_starts, token, "right") - 1])
            return start if start > above else token

        spans = []
        first = 0
        while first + room < len(offsets):
            end = at_a_word(first + room, above=first + room // 2)
            spans.append((offsets[first][0], offsets[end - 1][1]))
            first = at_a_word(max(first + 1, end - int(_OVERLAP * room)), above=first)
        return [*spans, (offsets[first][0], len(text))]


def changes(before: dict[str, Any], now: dict[str, Any]) -> str:
    """Name what differs between two identities."""
    return listing(name.replace("_", " ") for name in before if before[name] != now.get(name))


def score_matrix(queries: np.ndarray, documents: np.ndarray, similarity: str) -> np.ndarray:
    """Return [queries, documents] scores, by one of sentence-transformers' functions."""
    if similarity == "cosine":
        return unit_rows(queries) @ unit_rows(documents).T
    if similarity == "dot":
        return queries @ documents.T
    from scipy.spatial.distance import cdist

    metric = "cityblock" if similarity == "manhattan" else "euclidean"
    return -cdist(queries, documents, metric).astype(np.float32)
