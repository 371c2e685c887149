"""A child process: the hard negatives that a model finds for some queries."""

import json
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from tfbert._inference.loaded_model import LoadedModel
from tfbert._search.hard_negatives import MiningJob, mined_by_model
from tfbert._training.child_model import as_child


def main(folder: Path, request: dict[str, Any]) -> None:
    model = LoadedModel(request["model"], request["runtime"] | request["settings"])
    queries = pq.read_table(folder / "queries.parquet").to_pydict()
    documents = pq.read_table(folder / "documents.parquet")["text"].to_pylist()
    job = MiningJob(queries["text"], documents, queries["positives"], request["count"])
    (folder / "negatives.json").write_text(json.dumps(mined_by_model(model, job)))


if __name__ == "__main__":
    as_child(main)
