"""Data in an object store. Parquet is read where it lies, and other files through a local copy."""

import re
from functools import partial
from pathlib import Path

from tfbert._base.errors import TfbertError
from tfbert._base.stores import StoreFile, folder_copy, list_files
from tfbert._data.readers.file import File, open_file
from tfbert._data.readers.folders import (
    is_table_name,
    is_visible,
    left_out,
    open_folder,
    shard_names,
)
from tfbert._data.readers.shards import in_order, open_members
from tfbert._data.readers.shares import ShardFile
from tfbert._data.readers.table import Chunks, Reading

# These show a folder that is more than shards of one table.
_OF_OTHER_FOLDERS = ("corpus.jsonl", "state.json", "dataset_dict.json", "dataset_info.json")


def store_files(url: str) -> list[StoreFile]:
    """`url` names a file or a folder, or is a pattern."""
    folder = re.split(r"/[^/]*[*?\[]", url, maxsplit=1)[0]
    files = list_files(folder)
    if folder != url:
        from fsspec.utils import glob_translate

        files = [file for file in files if re.match(glob_translate(url), file.url)]
    files = [file for file in files if all(map(is_visible, file.name.split("/")))]
    if not files:
        raise TfbertError(f"there is no file at {url}. Check the URL.")
    return files


def open_store(url: str, reading: Reading) -> Chunks:
    files = {file.name: file for file in store_files(url)}
    names = [path.as_posix() if path.name else "" for path in in_order(map(Path, files))]
    chosen = names
    if names != [""] and not re.search(r"[*?\[]", url):
        tables = list(filter(is_table_name, names))
        if 2 * len(tables) < len(names) or any(
            Path(name).name in _OF_OTHER_FOLDERS for name in names
        ):
            return open_folder(folder_copy(url), reading)
        chosen = shard_names(url, tables, reading)
    members = [ShardFile(name, files[name].size, partial(_opened, files[name])) for name in chosen]
    return open_members(url, members, reading, left_out(len(names) - len(chosen)))


def _opened(file: StoreFile) -> File:
    if file.url.endswith(".parquet"):
        return File(file.url, file.open, file.size, ".parquet")
    return open_file(file.local_copy(), file.url)
