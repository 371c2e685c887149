"""A row with no text never gets a label."""

import csv
import json

import pyarrow.parquet as pq
import pytest
from support import write_csv

import tfbert
from tfbert.__main__ import main

QUICK = ["--precision", "float32", "--xla", "off"]
READERS = {
    "jsonl": lambda path: list(map(json.loads, path.read_text().splitlines())),
    "parquet": lambda path: pq.read_table(path).to_pylist(),
    "csv": lambda path: list(csv.DictReader(path.read_text().splitlines())),
}


@pytest.mark.parametrize("suffix", READERS)
def test_a_file_has_nulls_even_in_its_first_row(suffix, bert, tmp_path):
    data = write_csv(tmp_path / "a.csv", ["key", "text"], [("a", " "), ("b", "a good film")])
    out = tmp_path / f"out.{suffix}"
    flags = ["--data", str(data), "--id", "key", "--out", str(out), *QUICK]

    assert main(["predict", str(bert), *flags]) == 0

    empty, full = READERS[suffix](out)
    assert empty.keys() == full.keys()
    assert empty.pop("key") == "a"
    assert not any(empty.values())
    assert all(full.values())


def test_python_gives_none(bert, embedder):
    records = tfbert.load(bert, xla="off").predict([None, "a film", ""])
    vectors = tfbert.load(embedder, xla="off").predict(["", "a film"])

    assert [record["label"] is None for record in records] == [True, False, True]
    assert [record["embedding"] is None for record in vectors] == [True, False]
