"""The documents that a model takes for a query's answer, though they are not."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.search import embed, text_column
from tfbert._search.reranker import Reranker
from tfbert._search.retriever import Retriever, score_matrix

# A document that scores about as high as a positive is often one that nobody labelled. This is a
# share of the way from the positive's score to the lowest.
_MARGIN = 0.05
_COPY = 0.9  # the cosine of their words, above which a document is a positive's near copy
_LEAST_CANDIDATES = 30  # for a cross-encoder
_SCORES_AT_ONCE = 1 << 24


class MiningJob(NamedTuple):
    queries: list[str]
    documents: list[str]
    positives: list[list[int]]  # for each query
    wanted: int  # negatives for each query


def mined_by_model(model: LoadedModel, job: MiningJob) -> list[list[int]]:
    """Return each query's negatives, the hardest first."""
    if not model.task.gives_vectors:
        return _by_cross_encoder(model, job)
    retriever = Retriever.of(model)
    queries = retriever.queries(text_column(job.queries, "the queries"))
    # Only a document's start is embedded, since training reads no more.
    reader = model.with_prompt(retriever.document_prompt)
    documents = embed(reader, text_column(job.documents, "the documents"))
    by_query = _rows(job, lambda some: score_matrix(queries[some], documents, retriever.similarity))
    return [_trusted(*own, job.wanted) for own in zip(by_query, job.positives, strict=True)]


def mined_by_words(job: MiningJob) -> list[list[int]]:
    """Return the documents that share most with each query by TF-IDF. It needs no model."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    # A word is a run of letters, or one character of a script that has no spaces.
    words = TfidfVectorizer(
        sublinear_tf=True, token_pattern=r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+|\S"
    )
    documents = words.fit_transform(job.documents)
    queries = words.transform(job.queries)
    by_query = _rows(job, lambda some: (queries[some] @ documents.T).toarray())
    found = []
    for scores, positives in zip(by_query, job.positives, strict=True):
        candidates = _highest(scores, positives, 2 * job.wanted + _LEAST_CANDIDATES)
        likeness = (documents[candidates] @ documents[positives].T).toarray().max(axis=1)
        found.append(candidates[likeness < _COPY][: job.wanted].tolist())
    return found


def _by_cross_encoder(model: LoadedModel, job: MiningJob) -> list[list[int]]:
    """It cannot read a whole corpus for each query, so it judges those with the same words."""
    from scipy.special import expit

    candidates = mined_by_words(job._replace(wanted=max(_LEAST_CANDIDATES, 3 * job.wanted)))
    read = [positives + own for positives, own in zip(job.positives, candidates, strict=True)]
    texts = [[job.documents[document] for document in own] for own in read]
    logits = Reranker(model, job.wanted).logits(job.queries, texts)
    found = []
    for documents, own, positives in zip(read, logits, job.positives, strict=True):
        chosen = _trusted(expit(own.astype(np.float64)), list(range(len(positives))), job.wanted)
        found.append([documents[place] for place in chosen])
    return found


def _rows(job: MiningJob, scores_of: Callable[[slice], np.ndarray]) -> Iterator[np.ndarray]:
    step = max(1, _SCORES_AT_ONCE // len(job.documents))
    for start in range(0, len(job.queries), step):
        yield from scores_of(slice(start, start + step))


def _trusted(scores: np.ndarray, positives: list[int], count: int) -> list[int]:
    best = scores[positives].max()
    too_close = np.flatnonzero(scores >= best - _MARGIN * (best - scores.min())).tolist()
    return _highest(scores, positives + too_close, count).tolist()


def _highest(scores: np.ndarray, left_out: list[int], count: int) -> np.ndarray:
    others = np.delete(np.arange(len(scores)), left_out)
    if len(others) > count:
        others = others[np.argpartition(-scores[others], count)[:count]]
    return others[np.lexsort((others, -scores[others]))]
