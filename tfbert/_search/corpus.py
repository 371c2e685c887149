"""A corpus as a stream of documents, each with an id that no other has."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._data.batching.tokens import chunks
from tfbert._data.columns.assignment import Names, assign
from tfbert._data.columns.examples import lacks_text
from tfbert._data.columns.roles import TEXT_SETTING
from tfbert._data.readers.beir import CORPUS, beir_folder
from tfbert._data.readers.sources import open_source
from tfbert._data.readers.table import TEXT, Chunks, Reading, Table, join
from tfbert._tasks.retrieval import POSITIVE

IdKind = Literal["text", "integer", "row"]
# `file` is what a folder of text files has.
_USUAL_IDS = ("_id", "id", "doc_id", "docid", "document_id", "pid", "passage_id", "idx", "file")
_DIGEST_BYTES = 16


class Documents(NamedTuple):
    ids: pa.ChunkedArray  # as text
    texts: pa.ChunkedArray

    def take(self, rows: np.ndarray) -> "Documents":
        return Documents(self.ids.take(rows), self.texts.take(rows))

    def id_digests(self) -> np.ndarray:
        return digests(self.ids.to_pylist())

    def digests(self) -> np.ndarray:
        """Of each id together with its text."""
        pairs = zip(self.ids.to_pylist(), self.texts.to_pylist(), strict=True)
        return digests([f"{len(key)} {key} {text}" for key, text in pairs])


class CorpusOutline(NamedTuple):
    """What is held of a corpus that may not fit in memory. It has 32 bytes for each document."""

    id_kind: IdKind
    id_digests: np.ndarray
    digests: np.ndarray


def digests(texts: list[str]) -> np.ndarray:
    hashes = (hashlib.blake2b(text.encode(), digest_size=_DIGEST_BYTES) for text in texts)
    return np.frombuffer(b"".join(each.digest() for each in hashes), f"S{_DIGEST_BYTES}")


@dataclass(frozen=True)
class Corpus:
    source: Chunks
    names: Names
    text_columns: list[int]  # which are joined, as a title and its text are
    id_column: int | None

    @classmethod
    def open(
        cls,
        data: Any,
        reading: dict[str, Any] | None = None,
        text: Names = (),
        id_column: str | None = None,
    ) -> Self:
        """`data` is any source, or a table. Of a BEIR folder, this is its corpus."""
        folder = beir_folder(data)
        how = Reading(**reading or {}, for_prediction=True, may_be_lines=not (text or id_column))
        source: Chunks
        if isinstance(data, Table):
            source = lambda: iter([data])  # noqa: E731
        else:
            source = open_source(folder / CORPUS if folder else data, how)
        first = next(source())
        id_name = id_column or next((n for n in _USUAL_IDS if first.find(n) is not None), None)
        ids = () if id_name is None else (id_name,)
        if text:
            columns = [first.require(name, "text") for name in text]
        elif None not in (first.find("title"), first.find("text")):
            columns = [first.require(name, "text") for name in ("title", "text")]
        else:
            columns = assign(first, (replace(POSITIVE, title="text"),), (), None, ids).under(
                TEXT_SETTING
            )
        return cls(source, first.names, columns, first.require(ids[0], "id") if ids else None)

    def __iter__(self) -> Iterator[Documents]:
        """Yield the documents that have a text, some at a time."""
        for _, documents, is_usable in self._tables():
            if is_usable.any():
                yield from (
                    Documents(*part) for part in chunks(documents.take(is_usable.nonzero()[0]))
                )

    def all_ids(self) -> list[str]:
        """Of those without a text too."""
        return [key for _, documents, _ in self._tables() for key in documents.ids.to_pylist()]

    def outline(self) -> CorpusOutline:
        """Read it all, and refuse it if an id is missing or repeated."""
        places = []
        id_digests = []
        content_digests = []
        are_integers = True
        for table, documents, is_usable in self._tables():
            rows = np.flatnonzero(is_usable)
            usable = documents.take(rows)
            lacks_id = lacks_text((usable.ids,)) if rows.size else np.zeros(0, bool)
            if lacks_id.any():
                where = table.at(rows[lacks_id.argmax()])
                raise TfbertError(f"{where}: the document has no id. Give each one its own.")
            if self.id_column is not None:
                are_integers &= pa.types.is_integer(table.typed(self.id_column).type)
            id_digests.append(usable.id_digests())
            content_digests.append(usable.digests())
            faults = {"no text": np.flatnonzero(~is_usable)}
            places.append(replace(table, names=(), columns=(), faults=faults))
        whole = join(places)
        self._describe(whole, table)
        ids = np.concatenate(id_digests)
        _require_distinct(ids, whole)
        kind: IdKind = "integer" if are_integers else "text"
        return CorpusOutline(
            "row" if self.id_column is None else kind, ids, np.concatenate(content_digests)
        )

    def _tables(self) -> Iterator[tuple[Table, Documents, np.ndarray]]:
        passed = 0
        for table in self.source():
            table = table.with_columns(self.names)
            if self.id_column is None:
                ids = pa.chunked_array([np.arange(len(table)) + passed]).cast(TEXT)
            else:
                ids = table.strings(self.id_column)
            texts, *others = map(table.strings, self.text_columns)
            if others:
                joined = pc.binary_join_element_wise(texts, *others, pa.scalar(" ", TEXT))
                texts = pc.utf8_trim_whitespace(joined)
            is_usable = ~lacks_text((texts,))
            for rows in table.faults.values():
                is_usable[rows] = False
            yield table, Documents(ids, texts), is_usable
            passed += len(table)

    def _describe(self, whole: Table, last: Table) -> None:
        empty = whole.faults["no text"]
        if len(empty) == len(whole):
            raise TfbertError(f"no row of {whole.source} has a text. Check {option('text')}.")
        texts = listing(map(last.name_of, self.text_columns))
        ids = "its row, from 0" if self.id_column is None else last.name_of(self.id_column)
        say("Corpus", f"{len(whole):,} rows of {whole.source}; text: {texts}; id: {ids}")
        if empty.size:
            warn(
                f"{whole.source} has no usable text in {whole.where(empty)}, which no search finds."
            )


def _require_distinct(id_digests: np.ndarray, whole: Table) -> None:
    order = np.argsort(id_digests, kind="stable")
    repeats = np.flatnonzero(id_digests[order][1:] == id_digests[order][:-1])
    if repeats.size:
        rows = np.delete(np.arange(len(whole)), whole.faults["no text"])
        both = whole.where(rows[order[repeats[0] :][:2]])
        raise TfbertError(
            f"{whole.source} has the same id in {both}, and {len(repeats):,} repeats in all. Give "
            f"each document its own, or choose another column with {option('id')}."
        )
