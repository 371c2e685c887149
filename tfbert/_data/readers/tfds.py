"""Data sets of tensorflow-datasets. A child process copies a split to Arrow, which is cached."""

import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfbert._base.cache import cached
from tfbert._base.console import stage
from tfbert._base.errors import TfbertError, clip, listing, nearest, raise_write_failure
from tfbert._data.readers.arrow import open_arrow
from tfbert._data.readers.file import damaged, open_file
from tfbert._data.readers.parts import choose_split
from tfbert._data.readers.table import Chunks, Reading

PREFIX = "tfds:"
_NAME = re.compile(r"(?P<path>\w+(?:/[\w.+=-]+)?)(?::(?P<version>[\d*]+\.[\d*]+\.[\d*]+))?")


def is_prepared(folder: Path) -> bool:
    return (folder / "dataset_info.json").is_file() and (folder / "features.json").is_file()


def portable(source: str) -> str:
    name, at, split = source.removeprefix(PREFIX).partition("@")
    return f"{PREFIX}{Path(name).resolve()}{at}{split}" if is_prepared(Path(name)) else source


def open_named(source: str, reading: Reading) -> Chunks:
    name, _, split = source.removeprefix(PREFIX).partition("@")
    if is_prepared(folder := Path(name).expanduser()):
        return open_prepared(source, folder, split, reading)
    if not (parts := _NAME.fullmatch(name)):
        raise TfbertError(
            f"{source} names no data set. Write it as in tfds:glue/sst2@train[:10%], or give a "
            "folder that TFDS prepared."
        )
    root = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    found = _find(root / parts["path"], parts["version"])
    if found is None and reading.download:
        with stage("Data", f"downloading and preparing {name}"):
            found = Path(_child(source, "prepare", name, str(root)))
    if found is None:
        near = nearest(name, (path.name for path in root.glob("*")))
        raise TfbertError(
            f"{name} is not prepared under {root}.{near} Add --download to fetch it, or set "
            "TFDS_DATA_DIR to the folder that holds it."
        )
    return open_prepared(source, found, split, reading)


def open_prepared(source: str, folder: Path, split: str | None, reading: Reading) -> Chunks:
    with damaged(folder, "TFDS metadata"):
        splits = [
            s["name"] for s in json.loads((folder / "dataset_info.json").read_bytes())["splits"]
        ]
        classes = list(_classes(json.loads((folder / "features.json").read_bytes())))
    # TFDS would import whatever module the file names.
    if foreign := [name for name in classes if not name.startswith("tensorflow_datasets.")]:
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
            _child(source, "copy", str(folder), split, str(entry / "rows.arrow"))

    chunks = open_arrow(open_file(cached(f"tfds-{key}", copy) / "rows.arrow"))
    how = f"TFDS {folder.name}, split {split}"
    return lambda: (replace(table, source=source, how=how) for table in chunks())


def _find(folder: Path, version: str | None) -> Path | None:
    """The newest prepared version, of the default config if none is named."""
    if (note := folder / ".config" / "metadata.json").is_file():
        with damaged(note, "JSON"):
            folder /= json.loads(note.read_bytes())["default_config_name"]
    found = [
        path
        for path in folder.glob(version or "*.*.*")
        if re.fullmatch(r"\d+\.\d+\.\d+", path.name) and is_prepared(path)
    ]
    return max(found, key=lambda path: list(map(int, path.name.split("."))), default=None)


def _classes(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        for key, value in node.items():
            if key in ("pythonClassName", "python_class_name", "type") and isinstance(value, str):
                yield value
            yield from _classes(value)
    elif isinstance(node, list):
        for value in node:
            yield from _classes(value)


def _child(source: str, *arguments: str) -> str:
    """Return the last line that it printed."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("ask_tfds.py")), *arguments]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace")
    last = (child.stdout.strip() or child.stderr.strip() or "it crashed").splitlines()[-1]
    if child.returncode:
        raise_write_failure(last)
        raise TfbertError(
            f"TFDS cannot give {source}: {clip(last, 300)} Check the name and the split, or "
            "prepare the data set again."
        )
    return last
