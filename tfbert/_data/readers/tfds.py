"""Data sets of tensorflow-datasets. A child process copies a split to Arrow, which is cached."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfbert._base.cache import cached
from tfbert._base.console import stage
from tfbert._base.errors import TfbertError, clip, listing, nearest, raise_write_failure
from tfbert._base.options import option
from tfbert._base.processes import run_script
from tfbert._data.readers.arrow import open_arrow
from tfbert._data.readers.file import damaged, open_file
from tfbert._data.readers.parts import choose_split
from tfbert._data.readers.table import Chunks, Reading

PREFIX = "tfds:"
_SCRIPT = Path(__file__).with_name("tfds_worker.py")
_NAME = re.compile(r"(?P<path>\w+(?:/[\w.+=-]+)?)(?::(?P<version>[\d*]+\.[\d*]+\.[\d*]+))?")


def is_prepared(folder: Path) -> bool:
    return (folder / "dataset_info.json").is_file() and (folder / "features.json").is_file()


def portable(source: str) -> str:
    """Return the source with its folder, if it names one, as an absolute path."""
    name, separator, split = source.removeprefix(PREFIX).partition("@")
    if not is_prepared(Path(name)):
        return source
    return f"{PREFIX}{Path(name).resolve()}{separator}{split}"


def open_named(source: str, reading: Reading) -> Chunks:
    """Open `tfds:NAME@SPLIT`, where NAME is a data set's name or a prepared folder."""
    name, _, split = source.removeprefix(PREFIX).partition("@")
    folder = Path(name).expanduser()
    if is_prepared(folder):
        return open_prepared(source, folder, split, reading)
    parts = _NAME.fullmatch(name)
    if parts is None:
        raise TfbertError(
            f"{source} names no data set. Write it as in tfds:glue/sst2@train[:10%], or give a "
            "folder that TFDS prepared."
        )
    root = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    found = _find_prepared(root / parts["path"], parts["version"])
    if found is None and reading.download:
        with stage("Data", f"downloading and preparing {name}"):
            found = Path(_run_worker(source, "prepare", name, str(root)))
    if found is None:
        near = nearest(name, (path.name for path in root.glob("*")))
        raise TfbertError(
            f"{name} is not prepared under {root}.{near} Add {option('download', True)} to fetch "
            "it, or set TFDS_DATA_DIR to the folder that holds it."
        )
    return open_prepared(source, found, split, reading)


def open_prepared(source: str, folder: Path, split: str | None, reading: Reading) -> Chunks:
    with damaged(folder, "TFDS metadata"):
        info = json.loads((folder / "dataset_info.json").read_bytes())
        splits = [entry["name"] for entry in info["splits"]]
        features = json.loads((folder / "features.json").read_bytes())
        classes = list(_python_classes(features))
    # TFDS would import whatever module the file names.
    foreign = [name for name in classes if not name.startswith("tensorflow_datasets.")]
    if foreign:
        raise TfbertError(
            f"{source} needs code from outside TFDS ({listing(foreign)}), which tfbert never runs. "
            "Save its rows as Parquet."
        )
    named = source if source.startswith(PREFIX) else PREFIX + source
    split = split or choose_split(source, splits, reading, f"{named}@{{}}")
    files = sorted((f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in folder.iterdir())
    key = hashlib.sha256(repr((str(folder.resolve()), split, files)).encode()).hexdigest()[:32]

    def copy(entry: Path) -> None:
        with stage("Data", f"reading {source} through TFDS"):
            _run_worker(source, "copy", str(folder), split, str(entry / "rows.arrow"))

    chunks = open_arrow(open_file(cached(f"tfds-{key}", copy) / "rows.arrow"))
    how = f"TFDS {folder.name}, split {split}"
    return lambda: (replace(table, source=source, how=how) for table in chunks())


def _find_prepared(folder: Path, version: str | None) -> Path | None:
    """Return the newest prepared version, of the default config if none is named."""
    metadata = folder / ".config" / "metadata.json"
    if metadata.is_file():
        with damaged(metadata, "JSON"):
            folder /= json.loads(metadata.read_bytes())["default_config_name"]
    found = [
        path
        for path in folder.glob(version or "*.*.*")
        if re.fullmatch(r"\d+\.\d+\.\d+", path.name) and is_prepared(path)
    ]
    return max(found, key=lambda path: list(map(int, path.name.split("."))), default=None)


def _python_classes(node: Any) -> Iterator[str]:
    """Yield the name of every Python class that a description of features refers to."""
    if isinstance(node, dict):
        for key, value in node.items():
            if key in ("pythonClassName", "python_class_name", "type") and isinstance(value, str):
                yield value
            yield from _python_classes(value)
    elif isinstance(node, list):
        for value in node:
            yield from _python_classes(value)


def _run_worker(source: str, *arguments: str) -> str:
    """Run TFDS in a child process, and return the last line that it printed."""
    child = run_script(_SCRIPT, *arguments)
    printed = child.stdout.strip() or child.stderr.strip() or "it crashed"
    last = printed.splitlines()[-1]
    if child.returncode:
        raise_write_failure(last)
        raise TfbertError(
            f"TFDS cannot give {source}: {clip(last, 300)} Check the name and the split, or "
            "prepare the data set again."
        )
    return last
