"""Run another model in a child process, which frees its memory and leaves TensorFlow unstarted."""

import hashlib
import json
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tfbert._base.errors import TfbertError
from tfbert._base.processes import start_module
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._config.run_config import RunConfig
from tfbert._settings.shared import RUNTIME


def results_digest(checkpoint: Checkpoint, config: RunConfig) -> Any:
    """Begin the key under which a model's results are cached."""
    files = sorted(filter(Path.is_file, checkpoint.folder.rglob("*")))
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr((checkpoint.commit or stamps, config.precision)).encode())


def run_in_child(
    module: str,
    request: dict[str, Any],
    config: RunConfig,
    folder: Path,
    tables: dict[str, pa.Table],
    log_level: int = 0,
) -> None:
    """`module` finds the tables as Parquet files in `folder`, and leaves its results there."""
    for name, table in tables.items():
        pq.write_table(table, folder / f"{name}.parquet")
    log_level = max(log_level, logging.getLogger("tfbert").getEffectiveLevel())
    runtime = {name: getattr(config, name) for name in RUNTIME}
    sent = json.dumps(request | {"log_level": log_level, "runtime": runtime})
    with start_module(f"tfbert._training.{module}", folder, sent, stderr=None) as child:
        try:
            printed, _ = child.communicate()
        finally:
            child.kill()  # if this process is interrupted
    for name in tables:  # the cache keeps no texts
        (folder / f"{name}.parquet").unlink()
    if child.returncode:
        reason = printed.strip() or f"it ended with status {child.returncode}."
        raise TfbertError(f"{request['model']} could not be run: {reason}")


def as_child(work: Callable[[Path, dict[str, Any]], None]) -> None:
    """The other end of `run_in_child`."""
    request = json.loads(sys.argv[2])
    logging.getLogger("tfbert").setLevel(request["log_level"])
    try:
        work(Path(sys.argv[1]), request)
    except TfbertError as error:
        print(error)
        sys.exit(2)
