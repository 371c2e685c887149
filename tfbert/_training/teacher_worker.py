"""A child process: a trained model's outputs for some texts, and its speed on a sample of them."""

from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from tfbert._inference.loaded_model import LoadedModel
from tfbert._training.child_model import as_child

_TIMED_ROUNDS = 3


def main(folder: Path, request: dict[str, Any]) -> None:
    # The timed sample stands for a large file, on which every full shape is compiled.
    model = LoadedModel(request["model"], request["runtime"], compile_threshold=1)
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
    as_child(main)
