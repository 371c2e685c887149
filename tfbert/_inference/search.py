"""Vectors of texts, and the relevance of documents to queries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._base.options import option
from tfbert._data.columns.examples import Texts
from tfbert._data.readers.table import TEXT
from tfbert._inference.loaded_model import LoadedModel


def text_column(texts: Any, name: str) -> pa.ChunkedArray:
    """Return a list, an array or a Series of texts as a column."""
    cells = list(texts) if hasattr(texts, "__iter__") and not isinstance(texts, str) else [None]
    if not all(isinstance(cell, str) for cell in cells):
        raise TfbertError(f"{name} must be a list of texts. Put a single text in a list too.")
    try:
        return pa.chunked_array([cells], TEXT)
    except UnicodeError:
        raise TfbertError(f"{name} holds broken Unicode. Repair or remove that text.") from None


def require_embedder(model: LoadedModel) -> None:
    if not model.task.gives_vectors:
        raise TfbertError(
            f"this model does {model.task.name}, and gives no embeddings. Load it with "
            f"{option('pooling', 'mean')} to pool its encoder's tokens."
        )


def named_prompt(model: LoadedModel, name: str) -> str:
    require_embedder(model)
    sentence = model.spec.checkpoint.sentence
    assert sentence
    if name not in sentence.prompts:
        raise TfbertError(
            f"this model has no prompt {name!r}.{nearest(name, sentence.prompts)} Its prompts are "
            f"{listing(sentence.prompts) or 'none'}. Give the words themselves with "
            f"{option('prefix')}."
        )
    return sentence.prompts[name]


def embed(model: LoadedModel, texts: pa.ChunkedArray) -> np.ndarray:
    embedder = model.spec.architecture.embedder
    assert embedder
    if not len(texts):
        return np.empty((0, embedder.width), np.float32)
    return np.concatenate(list(model.outputs((texts,))))


def require_ranker(model: LoadedModel) -> None:
    if model.task.gives_vectors:
        return
    if model.reads_single_texts or not model.task.can_rank:
        raise TfbertError(
            "ranking needs an embedder, or a cross-encoder that gives a pair one score. Train one "
            f"with {option('task', 'ranking')}, or choose another model."
        )
    model.preprocessor.require_fit(pairs=True)


def relevance(model: LoadedModel, pairs: Texts) -> np.ndarray:
    """Return a score for each query and document."""
    checkpoint = model.spec.checkpoint
    return np.concatenate([model.task.relevance(each, checkpoint) for each in model.outputs(pairs)])


def best_first(scores: Sequence[float]) -> list[dict[str, Any]]:
    order = sorted(range(len(scores)), key=lambda index: -scores[index])
    return [{"index": index, "score": scores[index]} for index in order]
