"""Queries, a corpus, and which of its documents answer each: from a BEIR folder, or from pairs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from tfbert._base.console import caveat, say
from tfbert._base.errors import TfbertError, clip
from tfbert._data.columns.examples import Examples
from tfbert._data.readers.beir import read_qrels, read_query_texts, require_known_ids
from tfbert._data.readers.table import TEXT, Reading
from tfbert._search.corpus import Corpus, Documents
from tfbert._tasks.registry import task_named


@dataclass(frozen=True)
class JudgedCorpus:
    corpus: Corpus
    added: list[str]  # relevant texts that the corpus lacks, which are searched after it
    ids: list[str]  # of all that is searched, in that order
    queries: list[str]
    relevance: list[dict[str, float]]  # for each query, by a document's id

    def __iter__(self) -> Iterator[Documents]:
        yield from self.corpus
        if self.added:
            columns = (self.ids[-len(self.added) :], self.added)
            yield Documents(*(pa.chunked_array([column], TEXT) for column in columns))

    def texts_of(self, ids: set[str]) -> dict[str, str]:
        rows = (zip(own.ids.to_pylist(), own.texts.to_pylist(), strict=True) for own in self)
        return {key: text for some in rows for key, text in some if key in ids}

    @classmethod
    def of_beir(cls, folder: Path, reading: Reading) -> Self:
        qrels, judgements = read_qrels(folder, reading)
        corpus = Corpus.open(folder)
        corpus.outline()
        texts = read_query_texts(folder, judgements)
        known = require_known_ids(qrels, judgements, texts, set(corpus.all_ids()), reading)
        if len(known) < len(judgements):
            caveat(
                f"{qrels}: skipped {len(judgements) - len(known):,} lines that name a missing id."
            )
        by_query: dict[str, dict[str, float]] = defaultdict(dict)
        for line, query, document, relevance in known:
            if not texts[query]:
                raise TfbertError(f"{qrels}, line {line}: its query is empty. Remove that line.")
            by_query[query][document] = max(0.0, relevance)
        if not by_query:
            raise TfbertError(f"{qrels} judges no document of the corpus. Check its ids.")
        say("Queries", f"{len(by_query):,}, with {len(known):,} judgements in {qrels}")
        ids = [key for documents in corpus for key in documents.ids.to_pylist()]
        return cls(corpus, [], ids, [texts[query] for query in by_query], list(by_query.values()))

    @classmethod
    def of_pairs(cls, examples: Examples, rows: np.ndarray, corpus: Corpus) -> Self:
        """A pair's second text is found in the corpus by its words. Its score is its relevance."""
        corpus.outline()
        queries, answers = (column.take(rows).to_pylist() for column in examples.texts[:2])
        grades = np.ones(len(examples))
        if examples.labels:
            grades = task_named("ranking").with_names().labels.targets(examples)[:, 0]
        ids_of: dict[str, list[str]] = {_words(answer): [] for answer in answers}
        ids = []
        for documents in corpus:
            for key, text in zip(*(column.to_pylist() for column in documents), strict=True):
                ids.append(key)
                ids_of.get(_words(text), []).append(key)
        added = [text for text, own in ids_of.items() if not own]
        if added:
            caveat(
                f"the corpus lacks {len(added):,} of the {len(ids_of):,} documents in "
                f"{examples.table.source}, such as {clip(added[0])!r}. They are searched too."
            )
        for text in added:
            ids.append(f"(added) {len(ids)}")
            ids_of[text] = ids[-1:]
        by_query: dict[str, dict[str, float]] = defaultdict(dict)
        for query, answer, grade in zip(queries, answers, grades[rows].tolist(), strict=True):
            by_query[query] |= dict.fromkeys(ids_of[_words(answer)], grade)
        return cls(corpus, added, ids, list(by_query), list(by_query.values()))


def _words(text: str) -> str:
    return " ".join(text.split())
