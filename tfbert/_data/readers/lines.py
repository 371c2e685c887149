"""A text on each line: in one file, or in two aligned ones of sources and targets."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfbert._base.errors import TfbertError
from tfbert._data.readers.encoding import find_encoding
from tfbert._data.readers.file import File, open_file, without_byte_order_marks
from tfbert._data.readers.grid import batched, is_table_header
from tfbert._data.readers.table import TEXT, Chunks, Reading, Table

LINE_PAIRS = "line-aligned files"


def read_lines(file: File, encoding: str) -> Iterator[str]:
    # Corpora hold stray carriage returns, so those end a line only if nothing else does.
    newline = "\n" if b"\n" in file.head() else None
    with file.text(encoding, newline) as text:
        yield from (line.rstrip("\r\n") for line in without_byte_order_marks(text))


def open_lines(file: File, encoding: str, reading: Reading) -> Chunks | None:
    """Open a file with a text on each line. Return None if it may be a table.

    An empty line is a row, so that results stay aligned with the input.
    """
    has_table_settings = reading.delimiter or reading.skip_lines or reading.header == "yes"
    if not reading.wants_lines or has_table_settings or file.suffix in (".csv", ".tsv", ".tab"):
        return None
    sample = list(islice(filter(None, read_lines(file, encoding)), 100))
    if all("\t" in line for line in sample) or is_table_header(sample[0], reading):
        return None

    def chunks() -> Iterator[Table]:
        rows = enumerate(read_lines(file, encoding), start=1)
        for batch in batched(rows, lambda row: len(row[1])):
            places, texts = zip(*batch, strict=True)
            column = pa.chunked_array([texts], TEXT)
            how = f"a text a line, {encoding}"
            yield Table(str(file), ("text",), (column,), how, np.array(places), "line")

    return chunks


def open_line_pairs(source: str, paths: list[Path], reading: Reading) -> Chunks:
    """Open a file of sources and a file of targets, whose lines belong together."""
    sources, targets = map(open_file, paths)
    source_encoding = find_encoding(sources, reading.encoding)
    target_encoding = find_encoding(targets, reading.encoding)
    source_count, last_source = _count_lines(sources, source_encoding)
    target_count, last_target = _count_lines(targets, target_encoding)
    row_count = max(last_source, last_target)
    if min(source_count, target_count) < row_count:
        raise TfbertError(
            f"{sources} has {source_count:,} lines and {targets} has {target_count:,}, so they "
            "are not aligned. Give each source one line, and its target the same line."
        )

    def chunks() -> Iterator[Table]:
        rows = zip(
            range(1, row_count + 1),
            read_lines(sources, source_encoding),
            read_lines(targets, target_encoding),
            strict=False,
        )
        for batch in batched(rows, lambda row: len(row[1]) + len(row[2])):
            places, *sides = zip(*batch, strict=True)
            columns = tuple(pa.chunked_array([side], TEXT) for side in sides)
            yield Table(source, ("source", "target"), columns, LINE_PAIRS, np.array(places), "line")

    return chunks


def _count_lines(file: File, encoding: str) -> tuple[int, int]:
    """Return the number of lines, and the number of the last one that is not blank."""
    file.require_short_lines()
    count = 0
    last_filled = 0
    for line in read_lines(file, encoding):
        count += 1
        if line.strip():
            last_filled = count
    return count, last_filled
