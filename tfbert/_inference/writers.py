"""Predictions out, a chunk at a time. A file appears only when it is whole."""

import csv
import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._base.console import output, say
from tfbert._base.errors import TfbertError
from tfbert._base.files import atomic, require_writable, to_json
from tfbert._base.options import option
from tfbert._inference.answerer import TopScores
from tfbert._inference.null_records import shape_of

RecordChunks = Iterable[list[dict[str, Any]]]

NOT_ONLY_VECTORS = (
    "a .npy file holds one embedding for each row, and nothing else. Write .parquet or .jsonl."
)
# An item of each list in a record that does not hold texts.
_ITEMS = {
    "entities": {"label": "", "start": 0, "end": 0, "text": "", "score": 0.0},
    "fills": [{"token": "", "score": 0.0}],
    "embedding": np.float32(0),
    "embedding_pair": np.float32(0),
}
_WEIGHTED_WORD = {"start": 0, "end": 0, "text": "", "weight": 0.0}
_FORMULA = re.compile(r"[\t\r]|\s*([=@\uff1d\uff0b\uff0d\uff20]|[+-](?![0-9.]+\Z))")


def check_target(path: Path, sources: list[Path]) -> Path:
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        raise TfbertError(
            f"cannot write {path}. Give {option('out')} a file ending in {', '.join(_WRITERS)}."
        )
    if path.exists() and any(map(path.samefile, sources)):
        raise TfbertError(
            f"{path} is the input, which would be lost. Choose another {option('out')}."
        )
    if any(source.resolve() in path.resolve().parents for source in sources):
        raise TfbertError(f"{path} lies in the input folder. Choose an {option('out')} outside it.")
    if path.is_file() or not path.exists():
        require_writable(path.resolve().parent)
    return path


def write_records(chunks: RecordChunks, path: Path | None) -> None:
    if path is None:
        for chunk in chunks:
            output("\n".join(map(to_json, chunk)))
        return
    write = _WRITERS[path.suffix.lower()]
    try:
        if path.exists() and not path.is_file():  # a named pipe or a device
            write(chunks, path)
        else:
            with atomic(path) as temporary:
                write(chunks, temporary)
    except OSError as error:
        raise TfbertError(
            f"cannot write {path}: {error.strerror}. Choose another {option('out')}."
        ) from None
    say("Saved", str(path))


def write_no_records(shape: dict[str, Any], path: Path) -> None:
    """Write a file that has the columns of the record `shape`, and no rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with atomic(path) as temporary:
        if path.suffix.lower() == ".parquet":
            pq.write_table(pa.Table.from_pylist([_typed_sample(shape)]).slice(0, 0), temporary)
            return
        with temporary.open("w", encoding="utf-8", newline="") as file:
            if path.suffix.lower() == ".csv":
                csv.writer(file).writerow(map(_as_text, _flat(shape)))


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


def _write_parquet(chunks: RecordChunks, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        writer = None
        for chunk in chunks:
            if writer is None:
                shape = shape_of(chunk[0])
                schema = pa.Table.from_pylist([_typed_sample(shape)]).schema
                if isinstance(shape.get("scores"), TopScores):
                    by_label = pa.field("scores", pa.map_(pa.string(), pa.float64()))
                    schema = schema.set(schema.get_field_index("scores"), by_label)
                writer = stack.enter_context(pq.ParquetWriter(path, schema))
            writer.write_table(pa.Table.from_pylist(chunk, schema))


def _typed_sample(record: dict[str, Any]) -> dict[str, Any]:
    """Return a record without nulls and empty lists, which show no type."""
    sample = dict(record)
    for name, value in record.items():
        if value is None:  # a label that is withheld
            sample[name] = ""
        elif isinstance(value, list):
            is_explanation = name.startswith("words") and "tags" not in record
            sample[name] = [_WEIGHTED_WORD if is_explanation else _ITEMS.get(name, "")]
    return sample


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


_WRITERS = {
    ".jsonl": _write_json_lines,
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".npy": _write_npy,
}
