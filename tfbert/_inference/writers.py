"""Predictions out, a chunk at a time. A file appears only when it is whole."""

import csv
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._base.cache import temporary_root
from tfbert._base.console import output, say
from tfbert._base.errors import TfbertError
from tfbert._base.files import atomic, require_writable, to_json, user_path
from tfbert._base.options import option
from tfbert._base.stores import require_bucket, upload
from tfbert._base.urls import store_url
from tfbert._data.readers.file import SHARD_NUMBER
from tfbert._data.readers.sources import locate
from tfbert._data.readers.store_data import store_files
from tfbert._data.readers.table import TEXT
from tfbert._data.tfrecord import as_record
from tfbert._inference.answerer import TopScores
from tfbert._inference.null_records import shape_of
from tfbert._inference.record_schema import record_schema, with_types
from tfbert._inference.selection import IdTypes, type_in_records

Target = Path | str  # a file, or a URL
RecordChunks = Iterable[list[dict[str, Any]]]

NOT_ONLY_VECTORS = (
    "a .npy file holds one embedding for each row, and nothing else. Write .parquet or .jsonl."
)
_FORMULA = re.compile(r"[\t\r]|\s*([=@\uff1d\uff0b\uff0d\uff20]|[+-](?![0-9.]+\Z))")


def suffix_of(target: Target) -> str:
    """A shard's number, as in `a.tfrecord-00001-of-00008`, is no part of it."""
    return Path(SHARD_NUMBER.sub("", str(target))).suffix.lower()


def output_target(out: str, data: str | None) -> Target:
    """Return the path or the URL, once it is clear that writing there loses no data."""
    url = store_url(out)
    if not url:
        return check_target(user_path(out), locate(data) if data else [])
    _require_writer(url)
    source = store_url(data)
    if source and (
        url.startswith(f"{source}/") or url in [each.url for each in store_files(source)]
    ):
        raise TfbertError(f"{url} is part of the input. Choose an {option('out')} outside it.")
    require_bucket(url)
    return url


def _require_writer(target: Target) -> None:
    if suffix_of(target) not in _WRITERS or (isinstance(target, Path) and target.is_dir()):
        raise TfbertError(
            f"cannot write {target}. Give {option('out')} a file ending in {', '.join(_WRITERS)}."
        )


def check_target(path: Path, sources: list[Path]) -> Path:
    _require_writer(path)
    if path.exists() and any(map(path.samefile, sources)):
        raise TfbertError(
            f"{path} is the input, which would be lost. Choose another {option('out')}."
        )
    if any(source.resolve() in path.resolve().parents for source in sources):
        raise TfbertError(f"{path} lies in the input folder. Choose an {option('out')} outside it.")
    if path.is_file() or not path.exists():
        require_writable(path.resolve().parent)
    return path


def write_records(
    chunks: RecordChunks, target: Target | None, id_types: IdTypes | None = None
) -> None:
    if target is None:
        for chunk in chunks:
            output("\n".join(map(to_json, chunk)))
        return
    write = _WRITERS[suffix_of(target)]
    if write is _write_parquet:
        write = partial(_write_parquet, id_types=id_types)
    with _written(target) as path:
        write(chunks, path)


def write_no_records(shape: dict[str, Any], target: Target) -> None:
    """Write a file that has the columns of the record `shape`, and no rows."""
    import pyarrow.parquet as pq

    with _written(target) as path:
        if suffix_of(target) == ".parquet":
            pq.write_table(record_schema(shape).empty_table(), path)
        else:
            with path.open("w", encoding="utf-8", newline="") as file:
                if suffix_of(target) == ".csv":
                    csv.writer(file).writerow(map(_as_text, _flat(shape)))


@contextmanager
def _written(target: Target) -> Iterator[Path]:
    """Yield a path to write, which becomes the target once it is whole."""
    try:
        if isinstance(target, str):
            with tempfile.TemporaryDirectory(dir=temporary_root()) as folder:
                yield Path(folder, "output")
                upload(Path(folder, "output"), target)
        elif target.exists() and not target.is_file():  # a named pipe or a device
            yield target
        else:
            with atomic(target) as temporary:
                yield temporary
    except OSError as error:
        raise TfbertError(
            f"cannot write {target}: {error.strerror}. Choose another {option('out')}."
        ) from None
    say("Saved", str(target))


def _write_json_lines(chunks: RecordChunks, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for chunk in chunks:
            file.writelines(to_json(record) + "\n" for record in chunk)


def _write_csv(chunks: RecordChunks, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for number, chunk in enumerate(chunks):
            if number == 0:
                names = list(_flat(shape_of(chunk[0])))
                writer.writerow(map(_as_text, names))
            writer.writerows(
                [_as_text(row.get(name)) for name in names] for row in map(_flat, chunk)
            )


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, TopScores):
            for place, (label, score) in enumerate(value.items(), start=1):
                row |= {f"label_{place}": label, f"score_{place}": score}
        elif isinstance(value, dict):  # "scores" becomes a column score_LABEL for each label
            row |= {f"{name.removesuffix('s')}_{label}": each for label, each in value.items()}
        elif isinstance(value, list):  # a word may hold any separator
            row[name] = "|".join(value) if name == "labels" else to_json(value)
        else:
            row[name] = value
    return row


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a label such as `=A1`."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _write_parquet(chunks: RecordChunks, path: Path, id_types: IdTypes | None = None) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    own_types = {key: kind for key, kind in (id_types or {}).items() if kind != TEXT}
    with ExitStack() as stack:
        writer = None
        for chunk in chunks:
            if writer is None:
                schema = with_types(record_schema(chunk[0]), own_types)
                writer = stack.enter_context(pq.ParquetWriter(path, schema))
            in_records = {key: type_in_records(kind) for key, kind in own_types.items()}
            writer.write_table(
                pa.Table.from_pylist(chunk, with_types(schema, in_records)).cast(schema)
            )


def _write_tfrecord(chunks: RecordChunks, path: Path) -> None:
    with path.open("wb") as file:
        for chunk in chunks:
            file.writelines(as_record(_features(record)) for record in chunk)


def _features(record: dict[str, Any]) -> dict[str, list[Any]]:
    """They are named as a CSV's columns, but lists stay lists. What is null is left out."""
    lists = {name: value for name, value in record.items() if isinstance(value, list)}
    others = _flat({name: value for name, value in record.items() if name not in lists})
    features = {name: [value] for name, value in others.items() if value is not None}
    for name, items in lists.items():
        if items and isinstance(items[0], dict):
            features |= {f"{name}.{field}": [item[field] for item in items] for field in items[0]}
        else:
            features[name] = [to_json(item) if isinstance(item, list) else item for item in items]
    return features


def _write_npy(chunks: RecordChunks, path: Path) -> None:
    rows = 0
    with path.open("wb") as file:
        for chunk in chunks:
            if list(chunk[0]) != ["embedding"]:
                raise TfbertError(NOT_ONLY_VECTORS)
            vectors = np.array([shape_of(record)["embedding"] for record in chunk], "<f4")
            vectors[[record["embedding"] is None for record in chunk]] = np.nan
            rows += len(vectors)
            # NumPy leaves room in the header for the number of rows to grow.
            file.seek(0)
            header = {"descr": "<f4", "fortran_order": False, "shape": (rows, vectors.shape[1])}
            np.lib.format.write_array_header_1_0(file, header)
            file.seek(0, os.SEEK_END)
            file.write(vectors.data)


_WRITERS: dict[str, Callable[[RecordChunks, Path], None]] = {
    ".jsonl": _write_json_lines,
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".tfrecord": _write_tfrecord,
    ".tfrecords": _write_tfrecord,
    ".npy": _write_npy,
}
