"""One file, known by its content, or several files that make one table."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from tfbert._base.errors import TfbertError, listing
from tfbert._base.options import option
from tfbert._data.readers import arrow
from tfbert._data.readers.conll import open_conll
from tfbert._data.readers.delimited import open_delimited
from tfbert._data.readers.encoding import find_encoding
from tfbert._data.readers.examples_file import open_tfrecord
from tfbert._data.readers.file import SHARD_SUFFIXES, ZIP, File, inner_suffix, open_file
from tfbert._data.readers.json_text import is_json, open_json
from tfbert._data.readers.labelled_lines import open_labelled_lines
from tfbert._data.readers.lines import open_lines
from tfbert._data.readers.partitions import Partitions
from tfbert._data.readers.shares import ShardFile, own_share
from tfbert._data.readers.table import Chunks, Reading, Table
from tfbert._data.readers.xlsx import open_xlsx
from tfbert._data.tfrecord import is_tfrecord

_UNREADABLE_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as plain xlsx",
    b"x\x9c": "packed with zlib, as spaCy's DocBin is. Write a line of Doc.to_json for each text",
    b"%PDF-": "a PDF. Save its data as CSV",
    b"version https://git-lfs": "a Git LFS pointer, and not the data. Run git lfs pull",
}


def in_order(paths: Iterable[Path]) -> list[Path]:
    """Sort paths so that `part-2` comes before `part-10`."""

    def with_padded_numbers(path: Path) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))

    return sorted(paths, key=with_padded_numbers)


def open_files(
    source: str, paths: list[Path], reading: Reading, note: str = "", root: Path | None = None
) -> Chunks:
    """Open files as one table. `note` is added to the description of their format."""
    root = (root or Path(os.path.commonpath([path.absolute().parent for path in paths]))).absolute()
    members = [
        ShardFile(
            path.absolute().relative_to(root).as_posix(),
            path.stat().st_size,
            partial(open_file, path),
        )
        for path in paths
    ]
    return open_members(source, members, reading, note)


def open_members(source: str, members: list[ShardFile], reading: Reading, note: str = "") -> Chunks:
    share = own_share(members, *reading.shard)
    partitions = Partitions.of([member.name for member in members])
    shards = {
        members[number].name: open_one(members[number].open(), reading, row_groups)
        for number, row_groups in share.row_groups.items()
    }
    if len(members) == 1 and not partitions.keys:
        [only] = shards.values()
        return lambda: (replace(own, how=own.how + note, shard=share.words) for own in only())

    @cache
    def header() -> Table | None:
        """Files that were cut from one have their header in the first, which is another job's."""
        own = next((table for shard in shards.values() for table in shard()), None)
        if own and 0 not in share.row_groups and all(map(str.isdecimal, own.names)):
            return next(open_one(members[0].open(), reading)(), None)
        return None

    def chunks() -> Iterator[Table]:
        first = header() if share.words else None
        for name, shard in shards.items():
            for table in shard():
                if first is None:
                    first = table
                yield replace(
                    partitions.added_to(_matched(table, first), name),
                    source=source,
                    how=f"{len(members):,} files, {first.how}{note}",
                    shards=((0, name),),
                    shard=share.words,
                )

    return chunks


def open_one(file: File, reading: Reading, row_groups: list[int] | None = None) -> Chunks:
    """Open a file with the reader that its content calls for."""
    head = file.head(32)
    for signature, description in _UNREADABLE_FORMATS.items():
        if head.startswith(signature) and not is_tfrecord(head):
            raise TfbertError(f"{file} is {description}.")
    if is_tfrecord(head) or (not head and inner_suffix(Path(file.name)) in SHARD_SUFFIXES):
        chunks = open_tfrecord(file)
    elif head.startswith(arrow.PARQUET):
        chunks = arrow.open_parquet(file, row_groups)
    elif head.startswith((arrow.ARROW_FILE, arrow.ARROW_STREAM)):
        chunks = arrow.open_arrow(file)
    elif head.startswith(ZIP):
        chunks = open_xlsx(file, reading)
    else:
        chunks = _open_text(file, reading)
    if not file.compression:
        return chunks
    return lambda: (replace(table, how=f"{file.compression}, {table.how}") for table in chunks())


def _open_text(file: File, reading: Reading) -> Chunks:
    encoding = find_encoding(file, reading.encoding)
    if is_json(file, encoding):
        return open_json(file, encoding, reading)
    file.require_short_lines()
    return (
        open_conll(file, encoding, reading)
        or open_labelled_lines(file, encoding, reading)
        or open_lines(file, encoding, reading)
        or open_delimited(file, encoding, reading)
    )


def _matched(table: Table, first: Table) -> Table:
    """Return a later shard under the first one's column names, or refuse it if it differs."""
    if table.class_names != first.class_names:
        raise TfbertError(
            f"{table.source} numbers its classes otherwise than {first.source}. Give shards of "
            "one data set."
        )
    if set(table.names) == set(first.names) and len(table.names) == len(first.names):
        return table
    if table.names == tuple(map(str, range(len(first.names)))):  # cut from one file
        return replace(table, names=first.names)
    if ("JSON" in table.how or "TFRecord" in table.how) and set(table.names) & set(
        first.names
    ):  # fields may be optional
        return table
    raise TfbertError(
        f"{table.source} has the columns {listing(table.names)}, but {first.source} has "
        f"{listing(first.names)}. Give files with the same columns, or set {option('header')}."
    )
