"""A child process: a trained model's outputs for some texts, and its speed on a sample of them."""

import json
import logging
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow.parquet as pq

from tfbert._base.errors import TfbertError
from tfbert._inference.loaded_model import LoadedModel
from tfbert._settings.shared import RUNTIME

_TIMED_ROUNDS = 3


def main(folder: Path, request: dict[str, str]) -> None:
    logging.getLogger("tfbert").setLevel(int(request["log_level"]))
    runtime = {name: request[name] for name in RUNTIME}
    # The timed sample stands for a large file, on which every full shape is compiled.
    model = LoadedModel(request["model"], runtime, compile_threshold=1)
    if (folder / "texts.parquet").exists():
        texts = tuple(pq.read_table(folder / "texts.parquet").columns)
        np.save(folder / "logits.npy", np.concatenate(list(model.outputs(texts))))
    if (folder / "timed.parquet").exists():
        sample = tuple(pq.read_table(folder / "timed.parquet").columns)
        seconds = []
        for _ in range(_TIMED_ROUNDS):
            start = perf_counter()
            model.predictor.outputs(model.preprocessor.tokens(sample))
            seconds.append(perf_counter() - start)
        np.save(folder / "speed.npy", len(sample[0]) / min(seconds))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), json.loads(sys.argv[2]))
    except TfbertError as error:
        print(error)
        sys.exit(2)
