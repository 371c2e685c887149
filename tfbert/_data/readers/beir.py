"""A BEIR folder: queries and a corpus, joined through a file of judgements."""

import os
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

from tfbert._base.errors import TfbertError, clip
from tfbert._base.options import option
from tfbert._base.stores import folder_copy, list_files
from tfbert._base.urls import store_url, without_file_scheme
from tfbert._data.readers.header import NUMBER
from tfbert._data.readers.parts import choose_split
from tfbert._data.readers.records import SourceRecord, record_tables
from tfbert._data.readers.shards import open_files
from tfbert._data.readers.table import Chunks, Reading, Table, join

CORPUS = "corpus.jsonl"


def is_beir(folder: Path) -> bool:
    return all((folder / name).exists() for name in (CORPUS, "queries.jsonl", "qrels"))


def beir_folder(data: Any) -> Path | None:
    """Return the folder, if `data` names one of BEIR's."""
    if not isinstance(data, str | os.PathLike):
        return None
    url = store_url(data)
    if url:
        names = {file.name for file in list_files(url)}
        return folder_copy(url) if {CORPUS, "queries.jsonl"} <= names else None
    folder = Path(os.path.expanduser(without_file_scheme(data)))  # noqa: PTH111  (never raises)
    return folder if os.path.isdir(folder) and is_beir(folder) else None  # noqa: PTH112


class Judgement(NamedTuple):
    line: int
    query: str  # its id, as for the document
    document: str
    relevance: float


def read_qrels(folder: Path, reading: Reading) -> tuple[Path, list[Judgement]]:
    splits = sorted(path.name for path in (folder / "qrels").glob("*.tsv"))
    qrels = folder / "qrels" / choose_split(folder, splits, reading, "a folder with only {}")
    table = join(_opened(qrels)())
    if len(table.names) < 3:
        raise TfbertError(f"{qrels} needs a query's id, a document's id and a score on each line.")
    # TREC's form has a further column after the query's id.
    ids_and_scores = (table.strings(index).to_pylist() for index in (0, -2, -1))
    judgements = []
    for line, query, document, score in zip(table.places.tolist(), *ids_and_scores, strict=True):
        if not NUMBER.fullmatch(score) or "," in score:
            raise TfbertError(
                f"{qrels}, line {line}: the score {score!r} is no number. Correct it."
            )
        judgements.append(Judgement(line, query, document, float(score)))
    return qrels, judgements


def read_query_texts(folder: Path, judgements: list[Judgement]) -> dict[str, str]:
    return _texts(folder / "queries.jsonl", {each.query for each in judgements})


def require_known_ids(
    qrels: Path,
    judgements: list[Judgement],
    queries: Container[str],
    documents: Container[str],
    reading: Reading,
) -> list[Judgement]:
    """Return the judgements whose query and document exist. Others may be dropped only if asked."""
    is_known = [each.query in queries and each.document in documents for each in judgements]
    if not all(is_known) and reading.missing_labels == "auto":
        first = judgements[is_known.index(False)]
        lacking = "document" if first.query in queries else "query"
        raise TfbertError(
            f"{qrels}, line {first.line}: there is no {lacking} {clip(getattr(first, lacking))!r}. "
            f"{is_known.count(False):,} lines name a missing one. Correct them, or leave them out "
            f"with {option('missing_labels', 'skip')}."
        )
    return list(compress(judgements, is_known))


def open_beir(folder: Path, reading: Reading) -> Chunks:
    """Give a row for each relevant document, with those that were judged not to be as negatives."""
    qrels, judgements = read_qrels(folder, reading)
    queries = read_query_texts(folder, judgements)
    documents = _texts(folder / CORPUS, {each.document for each in judgements})
    require_known_ids(qrels, judgements, queries, documents, reading)
    relevant = []
    negatives = defaultdict(list)
    for line, query, document, relevance in judgements:
        if relevance > 0:
            relevant.append((line, query, document))
        else:
            negatives[query].append(documents.get(document))

    def records() -> Iterator[SourceRecord]:
        for line, query, document in relevant:
            record = {"query": queries.get(query), "positive": documents.get(document)}
            more = {"negatives": negatives.get(query, [])} if negatives else {}
            yield line, len(record["positive"] or ""), record | more

    def chunks() -> Iterator[Table]:
        how = f"BEIR, joined through qrels/{qrels.name}"
        for table in record_tables(records(), str(folder), how, "line"):
            yield replace(table, shards=((0, f"qrels/{qrels.name}"),))

    return chunks


def _opened(path: Path) -> Chunks:
    return open_files(str(path), [path], Reading())


def _texts(path: Path, wanted: set[str]) -> dict[str, str]:
    """Return the wanted records' texts by their ids, each after any title."""
    texts = {}
    for table in _opened(path)():
        if not {"_id", "text"} <= set(table.names):
            raise TfbertError(f"{path} is not BEIR's. Give each record an _id and a text.")
        table = table.with_columns(("_id", "title", "text"))
        columns = (table.strings(index).to_pylist() for index in range(3))
        for key, title, text in zip(*columns, strict=True):
            if key in wanted:
                texts[key] = f"{title} {text}".strip()
    return texts
