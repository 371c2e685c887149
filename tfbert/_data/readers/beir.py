"""A BEIR folder: queries and a corpus, joined through a file of judgements."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tfbert._base.errors import TfbertError
from tfbert._data.readers.header import NUMBER
from tfbert._data.readers.parts import choose_split
from tfbert._data.readers.records import SourceRecord, record_tables
from tfbert._data.readers.shards import open_files
from tfbert._data.readers.table import Chunks, Reading, Table, join


def is_beir(folder: Path) -> bool:
    return all((folder / name).exists() for name in ("corpus.jsonl", "queries.jsonl", "qrels"))


def open_beir(folder: Path, reading: Reading) -> Chunks:
    """Give a row for each relevant document, with those that were judged not to be as negatives."""
    splits = sorted(path.name for path in (folder / "qrels").glob("*.tsv"))
    qrels = folder / "qrels" / choose_split(folder, splits, reading, "a folder with only {}")
    judgements = join(_opened(qrels)())
    if len(judgements.names) < 3:
        raise TfbertError(f"{qrels} needs a query's id, a document's id and a score on each line.")
    # TREC's form has a further column after the query's id.
    ids_and_scores = (judgements.strings(index).to_pylist() for index in (0, -2, -1))
    rows = list(zip(judgements.places.tolist(), *ids_and_scores, strict=True))
    queries = _texts(folder / "queries.jsonl", {query for _, query, _, _ in rows})
    documents = _texts(folder / "corpus.jsonl", {document for _, _, document, _ in rows})
    relevant = []
    negatives = defaultdict(list)
    for line, query, document, score in rows:
        if not NUMBER.fullmatch(score) or "," in score:
            raise TfbertError(
                f"{qrels}, line {line}: the score {score!r} is no number. Correct it."
            )
        if float(score) > 0:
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
