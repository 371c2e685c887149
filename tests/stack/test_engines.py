"""Each adapter on its real engine."""

import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import support

import tfbert


@pytest.mark.full
@pytest.mark.parametrize("engine", ["spark", "beam", "ray"])
def test_every_row_comes_back_once_though_a_worker_is_killed(engine, shallow, tmp_path):
    texts = [None if row % 7 == 0 else text for row, (text, _) in enumerate(support.reviews(90))]
    table = pa.table({"id": range(90), "text": texts})
    (tmp_path / "rows").mkdir()
    for start in (0, 30, 60):
        pq.write_table(table[start : start + 30], tmp_path / f"rows/{start}.parquet")
    script = Path(__file__).with_name("engine_jobs.py")

    job = subprocess.run(
        [sys.executable, script, engine, shallow, tmp_path],
        capture_output=True,
        text=True,
        timeout=600,
    )

    assert job.returncode == 0, job.stderr[-4000:]
    assert (tmp_path / "killed").exists()
    records = tfbert.load(shallow, precision="float32", xla="off").predict(table, text="text")
    expected = [row | record for row, record in zip(table.to_pylist(), records, strict=True)]
    found = sorted(json.loads((tmp_path / "out.json").read_text()), key=lambda row: row["id"])
    assert found == support.approximately(expected, abs=1e-5)
