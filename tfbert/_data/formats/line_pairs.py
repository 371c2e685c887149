"""Two line-aligned files, of sources and of targets."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfbert._data.formats.encoding import find_encoding
from tfbert._data.formats.file import open_file
from tfbert._data.formats.grid import batched
from tfbert._data.table import TEXT, Chunks, Reading, Table
from tfbert._errors import TfbertError

LINE_PAIRS = "line-aligned files"


def open_line_pairs(source: str, paths: list[Path], reading: Reading) -> Chunks:
    files = [open_file(path) for path in paths]
    encodings = [find_encoding(file, reading.encoding) for file in files]

    def lines(side: int) -> Iterator[str]:
        # Corpora hold stray carriage returns, so those end a line only if nothing else does.
        head = files[side].head()
        with files[side].text(encodings[side], "\n" if b"\n" in head else None) as text:
            yield from (line.rstrip("\r\n") for line in text)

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
