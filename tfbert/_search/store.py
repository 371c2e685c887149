"""An index's folder. Its files never change, and `index.json` alone says which of them count.

So a build that fails or is killed leaves the earlier index whole, and a server that has it open
is not disturbed.
"""

import hashlib
import json
import re
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tfbert._base.errors import TfbertError, listing
from tfbert._base.files import atomic, remove, require_writable, to_json, user_path, write_text
from tfbert._base.options import option
from tfbert._base.stored_formats import stamped, upgraded
from tfbert._base.urls import store_url
from tfbert._data.readers.table import TEXT
from tfbert._search.corpus import Documents, IdKind
from tfbert._search.retriever import Passages

MANIFEST = "index.json"
LOCK = ".lock"
_OWN_FILE = re.compile(r"part-[0-9a-f-]+\.arrow|lists-[0-9a-f]+\.faiss|\..*\.partial")


@dataclass(frozen=True, kw_only=True)
class IndexManifest:
    model: str
    settings: dict[str, Any]  # with which the model is loaded
    query_prefix: str | None
    identity: dict[str, Any]
    id_kind: IdKind
    documents: int
    passages: int
    parts: list[str]  # passages are numbered in this order
    lists: str | None  # FAISS's file, unless searches are exact
    probes: int | None  # how many of its lists a search reads
    recall_at_10: float

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        if not path.is_file():
            if any(folder.glob("part-*.arrow")) or (folder / LOCK).exists():
                raise TfbertError(
                    f"the index in {folder} is unfinished. Build it again with the same settings, "
                    "which resumes it."
                )
            raise TfbertError(f"there is no index in {folder}. Make one with tfbert index.")
        try:
            return cls(**upgraded(json.loads(path.read_bytes()), path))
        except (OSError, ValueError, TypeError):
            raise damaged_index(path) from None

    def publish(self, folder: Path) -> None:
        write_text(folder / MANIFEST, to_json(stamped(asdict(self)), indent=2) + "\n")
        for path in folder.iterdir():
            if _OWN_FILE.fullmatch(path.name) and path.name not in (*self.parts, self.lists):
                remove(path)


def is_index(name: str) -> bool:
    if store_url(name):
        return False
    folder = user_path(name)
    return (folder / MANIFEST).is_file() or any(folder.glob("part-*.arrow"))


def require_own_folder(folder: Path) -> None:
    require_writable(folder)
    names = (path.name for path in folder.glob("[!.]*"))
    others = [name for name in names if name != MANIFEST and not _OWN_FILE.fullmatch(name)]
    if others and not any(folder.glob("part-*.arrow")):
        raise TfbertError(
            f"{folder} holds {listing(others, most=4)} but no index. Choose another "
            f"{option('out')}."
        )


def damaged_index(path: Path) -> TfbertError:
    return TfbertError(
        f"{path} is missing or damaged. Copy the index again, or build it with "
        f"{option('overwrite', True)}."
    )


def part_prefix(identity: dict[str, Any]) -> str:
    """Parts that begin alike have vectors of the same model."""
    return f"part-{hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]}-"


@dataclass(frozen=True)
class IndexPart:
    """Some documents with their passages, in a memory-mapped Arrow file."""

    name: str
    rows: pa.RecordBatch

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            rows = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)
            rows.validate()
        except (OSError, ValueError):
            raise damaged_index(path) from None
        return cls(path.name, rows)

    @property
    def documents(self) -> Documents:
        return Documents(*(pa.chunked_array([self.rows[name]]) for name in ("id", "text")))

    @property
    def first_passages(self) -> np.ndarray:
        """Of each document, and then the number of all."""
        return self.rows["vectors"].offsets.to_numpy()

    @property
    def spans(self) -> np.ndarray:
        return self._by_passage("spans")

    @property
    def vectors(self) -> np.ndarray:
        return self._by_passage("vectors")

    def _by_passage(self, column: str) -> np.ndarray:
        passages = self.rows[column].values
        return passages.values.to_numpy().reshape(len(passages), -1)


def as_rows(documents: Documents, passages: Passages) -> pa.RecordBatch:
    firsts = np.cumsum([0, *passages.counts], dtype=np.int32)

    def by_document(values: np.ndarray) -> pa.Array:
        rows = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        return pa.ListArray.from_arrays(firsts, rows)

    return pa.record_batch(
        {
            "id": documents.ids.cast(TEXT).combine_chunks(),
            "text": documents.texts.combine_chunks(),
            "spans": by_document(passages.spans),
            "vectors": by_document(passages.vectors),
        }
    )


def write_part(folder: Path, prefix: str, rows: pa.RecordBatch) -> IndexPart:
    path = folder / f"{prefix}{uuid.uuid4().hex[:16]}.arrow"
    with atomic(path) as temporary, pa.ipc.new_file(str(temporary), rows.schema) as writer:
        writer.write_batch(rows)
    return IndexPart.open(path)


class PassageTable:
    """The passages of all parts, by their numbers."""

    def __init__(self, parts: list[IndexPart]) -> None:
        self._parts = parts
        self._vectors = [part.vectors for part in parts]
        self._firsts = np.cumsum([0, *map(len, self._vectors)])

    def vectors(self, numbers: np.ndarray) -> np.ndarray:
        rows = [self._vectors[part][row] for part, row in zip(*self._places(numbers), strict=True)]
        return np.array(rows, np.float32).reshape(len(numbers), self._vectors[0].shape[1])

    def passage(self, number: int) -> tuple[str, str, int, int]:
        """Return its document's id and text, and its own start and end."""
        place, row = self._places(np.array(number))
        part = self._parts[place]
        document = int(np.searchsorted(part.first_passages, row, "right")) - 1
        start, end = part.spans[row].tolist()
        return part.rows["id"][document].as_py(), part.rows["text"][document].as_py(), start, end

    def _places(self, numbers: np.ndarray) -> tuple[Any, Any]:
        parts = np.searchsorted(self._firsts, numbers, "right") - 1
        return parts, numbers - self._firsts[parts]
