"""A text on each line: in one file, or in two aligned ones of sources and targets."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfbert._base.errors import TfbertError
from tfbert._data.readers.encoding import find_encoding
from tfbert._data.readers.file import File, open_file
from tfbert._data.readers.grid import batched, is_table_header
from tfbert._data.readers.table import TEXT, Chunks, Reading, Table

LINE_PAIRS = "line-aligned files"


def read_lines(file: File, encoding: str) -> Iterator[str]:
    # Corpora hold stray carriage returns, so those end a line only if nothing else does.
    with file.text(encoding, "\n" if b"\n" in file.head() else None) as text:
        yield from (line.rstrip("\r\n") for line in text)


def open_lines(file: File, encoding: str, reading: Reading) -> Chunks | None:
    """None if the file may be a table. An empty line is a row, so that results stay aligned."""
    is_told = reading.delimiter or reading.skip_lines or reading.header == "yes"
    if not reading.wants_lines or is_told or file.suffix in (".csv", ".tsv", ".tab"):
        return None
    file.require_short_lines()
    sample = list(islice(filter(None, read_lines(file, encoding)), 100))
    if all("\t" in line for line in sample) or is_table_header(sample[0], reading):
        return None

    def chunks() -> Iterator[Table]:
        rows = enumerate(read_lines(file, encoding), start=1)
        for batch in batched(rows, lambda row: len(row[1])):
            places, texts = zip(*batch, strict=True)
            column, how = pa.chunked_array([texts], TEXT), f"a text a line, {encoding}"
            yield Table(str(file), ("text",), (column,), how, np.array(places), "line")

    return chunks


def open_line_pairs(source: str, paths: list[Path], reading: Reading) -> Chunks:
    files = [open_file(path) for path in paths]
    encodings = [find_encoding(file, reading.encoding) for file in files]

    def lines(side: int) -> Iterator[str]:
        return read_lines(files[side], encodings[side])

    counts, used = [0, 0], 0
    for side, file in enumerate(files):
        file.require_short_lines()
        for number, line in enumerate(lines(side), start=1):
            counts[side], used = number, max(used, number * bool(line.strip()))
    if min(counts) < used:
        raise TfbertError(
            f"{paths[0]} has {counts[0]:,} lines and {paths[1]} has {counts[1]:,}, so they are not "
            "aligned. Give each source one line, and its target the same line."
        )

    def chunks() -> Iterator[Table]:
        rows = zip(range(1, used + 1), lines(0), lines(1), strict=False)
        for batch in batched(rows, lambda row: len(row[1]) + len(row[2])):
            places, *sides = zip(*batch, strict=True)
            columns = tuple(pa.chunked_array([side], TEXT) for side in sides)
            yield Table(source, ("source", "target"), columns, LINE_PAIRS, np.array(places), "line")

    return chunks
