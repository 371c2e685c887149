"""A folder: a saved data set, shards, or a text file for each row under a folder for each class."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tfbert._base.errors import TfbertError, listing
from tfbert._data.readers import limits, tfds
from tfbert._data.readers.beir import is_beir, open_beir
from tfbert._data.readers.encoding import find_encoding
from tfbert._data.readers.file import SHARD_SUFFIXES, damaged, inner_suffix, open_file
from tfbert._data.readers.partitions import without_partitions
from tfbert._data.readers.parts import choose_split, in_split, split_of
from tfbert._data.readers.records import record_tables
from tfbert._data.readers.shards import in_order, open_files
from tfbert._data.readers.table import SCORING, TRAINING, Chunks, Reading, Table

_TABLES = (
    *(".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json", ".parquet", ".arrow", ".xlsx"),
    *SHARD_SUFFIXES,
)
_UNLABELLED = ("unsup", "unlabeled", "unlabelled")  # as in the IMDB reviews
_CLUTTER = ("__MACOSX", "Thumbs.db", "desktop.ini", "_SUCCESS", "_metadata", "_common_metadata")


def open_folder(folder: Path, reading: Reading) -> Chunks:
    if tfds.is_prepared(folder):
        return tfds.open_prepared(str(folder), folder, None, reading)
    if is_beir(folder):
        return open_beir(folder, reading)
    saved = _saved_dataset_files(folder)
    if saved:
        return open_files(str(folder), saved, reading)
    subfolders = sorted(path.name for path in _visible(folder) if path.is_dir())
    is_partitioned = any("=" in name for name in subfolders)
    if (_are_splits(subfolders) and not is_partitioned) or (folder / "dataset_dict.json").is_file():
        split = choose_split(folder, subfolders, reading, f"{folder}/{{}}")
        return open_folder(folder / split, reading)
    files = in_order(_files(folder, depth=1))
    tables = [file for file in files if is_table_name(file.name)]
    documents = [file for file in files if file.parent != folder or not subfolders]
    if tables and len(tables) >= len(documents) / 2:
        return _shards(folder, tables, len(files), reading)
    if not documents:
        raise TfbertError(f"{folder} holds no data. Give a file, or a folder for each class.")
    return _documents(folder, documents, len(files), reading)


def _saved_dataset_files(folder: Path) -> list[Path]:
    """Return the files that the datasets library's `save_to_disk` wrote here, if it did."""
    state = folder / "state.json"
    if not state.is_file():
        return []
    with damaged(state, "JSON"):
        entries = json.loads(state.read_bytes())["_data_files"]
        return [folder / Path(entry["filename"]).name for entry in entries]


def _are_splits(names: list[str]) -> bool:
    """Return whether folders with these names are splits of a data set, and not its classes."""
    splits = set(map(split_of, names))
    if splits.intersection(TRAINING) and splits.intersection(SCORING):
        return True
    return bool(names) and all(name.casefold() in (*TRAINING, *SCORING) for name in names)


def _visible(folder: Path) -> list[Path]:
    return [p for p in folder.iterdir() if is_visible(p.name)]


def _files(folder: Path, depth: int) -> Iterator[Path]:
    if depth > limits.NESTING:
        raise TfbertError(f"{folder} lies over {limits.NESTING} folders deep. Check for a loop.")
    for path in _visible(folder):
        if path.is_dir():
            yield from _files(path, depth + 1)
        elif path.is_file():
            yield path


def left_out(count: int) -> str:
    if count == 0:
        return ""
    files = "file" if count == 1 else "files"
    return f", {count:,} other {files} in the folder left out"


def is_table_name(name: str) -> bool:
    return inner_suffix(Path(name)) in _TABLES


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _CLUTTER


def shard_names(folder: object, names: list[str], reading: Reading) -> list[str]:
    """Return those of a folder's tables that make the split that is wanted."""
    plain = list(map(without_partitions, names))
    wanted = set(in_split(plain, reading) if len(set(map(split_of, plain))) > 1 else plain)
    if len({(path.parent, inner_suffix(path)) for path in map(Path, wanted)}) != 1:
        raise TfbertError(
            f"{folder} holds {listing(names, most=4)}. Give the file you mean, or a pattern such "
            f"as '{folder}/**/*{Path(names[0]).suffix}'."
        )
    return [name for name, own in zip(names, plain, strict=True) if own in wanted]


def _shards(folder: Path, tables: list[Path], total: int, reading: Reading) -> Chunks:
    names = shard_names(folder, [file.relative_to(folder).as_posix() for file in tables], reading)
    paths = [folder / name for name in names]
    return open_files(str(folder), paths, reading, left_out(total - len(paths)), root=folder)


def _documents(folder: Path, files: list[Path], total: int, reading: Reading) -> Chunks:
    has_classes = files[0].parent != folder
    how = "a folder for each class" if has_classes else "a text in each file"
    how += left_out(total - len(files))

    def record(number: int, path: Path) -> tuple[int, int, dict[str, str | None]]:
        file = open_file(path)
        name = path.relative_to(folder)
        if file.size > limits.CELL:
            raise limits.large_cell(file)
        with file.text(find_encoding(file, reading.encoding), newline=None) as text:
            fields: dict[str, str | None] = {"text": text.read().removesuffix("\n")}
        if has_classes:
            fields["label"] = None if name.parts[0] in _UNLABELLED else name.parts[0]
        return number, file.size, fields | {"file": name.as_posix()}

    def chunks() -> Iterator[Table]:
        records = (record(number, path) for number, path in enumerate(files, start=1))
        for table in record_tables(records, str(folder), how, "file"):
            file_names = table.columns[-1].to_pylist()
            yield replace(table, shards=tuple(enumerate(file_names)))

    return chunks
