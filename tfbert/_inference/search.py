"""Vectors of texts, and the relevance of documents to queries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._data.columns.examples import Texts
from tfbert._data.readers.table import TEXT
from tfbert._families.heads import SEQUENCE_CLASSIFICATION
from tfbert._inference.loaded_model import Inference
from tfbert._tasks.classification.task import Classification
from tfbert._tasks.similarity import similarities


def text_column(texts: Any, name: str) -> pa.ChunkedArray:
    """Return a list, an array or a Series of texts as a column."""
    cells = list(texts) if hasattr(texts, "__iter__") and not isinstance(texts, str) else [None]
    if not all(isinstance(cell, str) for cell in cells):
        raise TfbertError(f"{name} must be a list of texts. Put a single text in a list too.")
    try:
        return pa.chunked_array([cells], TEXT)
    except UnicodeError:
        raise TfbertError(f"{name} holds broken Unicode. Repair or remove that text.") from None


def require_embedder(model: Inference) -> None:
    if model.task.columns.joins_texts:
        raise TfbertError(
            f"this model does {model.task.name}, and gives no embeddings. Load it with --pooling "
            "mean to pool its encoder's tokens."
        )


def named_prompt(model: Inference, name: str) -> str:
    require_embedder(model)
    sentence = model.spec.checkpoint.sentence
    assert sentence
    if name not in sentence.prompts:
        raise TfbertError(
            f"this model has no prompt {name!r}.{nearest(name, sentence.prompts)} Its prompts are "
            f"{listing(sentence.prompts) or 'none'}. Give the words themselves with --prefix."
        )
    return sentence.prompts[name]


def embed(model: Inference, texts: pa.ChunkedArray) -> np.ndarray:
    embedder = model.spec.architecture.embedder
    assert embedder
    if not len(texts):
        return np.empty((0, embedder.width), np.float32)
    return np.concatenate(list(model.outputs((texts,))))


def require_ranker(model: Inference) -> None:
    task = model.task
    if not task.columns.joins_texts:
        return
    is_binary = isinstance(task, Classification) and task.positive_class() is not None
    has_score = task.head == SEQUENCE_CLASSIFICATION and (len(task.labels) == 1 or is_binary)
    if model.reads_single_texts or not has_score:
        raise TfbertError(
            "ranking needs an embedder, or a cross-encoder that gives a pair one score. Train one "
            "with --task ranking, or choose another model."
        )
    model.preprocessor.require_fit(pairs=True)


def relevance_of(model: Inference, outputs: np.ndarray) -> np.ndarray:
    """Return a score for each query and document, from the model's outputs for those pairs."""
    task = model.task
    sentence = model.spec.checkpoint.sentence
    if sentence:
        return similarities(outputs[:, 0], outputs[:, 1], sentence.similarity)
    if len(task.labels) == 1:
        return outputs[:, 0]
    assert isinstance(task, Classification)
    positive = task.positive_class()
    assert positive is not None
    return outputs[:, positive] - outputs[:, 1 - positive]


def relevance(model: Inference, pairs: Texts) -> np.ndarray:
    return np.concatenate([relevance_of(model, outputs) for outputs in model.outputs(pairs)])


def best_first(scores: Sequence[float]) -> list[dict[str, Any]]:
    order = sorted(range(len(scores)), key=lambda index: -scores[index])
    return [{"index": index, "score": scores[index]} for index in order]
