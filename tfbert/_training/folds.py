"""Cross-validation: one more run for each fold, inside the run's own folder."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from tfbert._base.console import say
from tfbert._base.files import to_json, write_text
from tfbert._base.workers import Workers
from tfbert._config.run_config import RunConfig
from tfbert._contracts.user_code import UserCode
from tfbert._training.run_folder import RunFolder
from tfbert._training.train import train


def cross_validate(
    config: RunConfig, run: RunFolder, metrics: dict[str, Any], code: UserCode, workers: Workers
) -> dict[str, Any]:
    """Return the run's metrics, with the scores over the folds. A resumed run keeps those done."""
    assert config.folds
    numbers = range(1, config.folds + 1)
    folders = [replace(run, path=run.folds / str(number), overwrite=False) for number in numbers]
    by_fold = []
    for number, folder in zip(numbers, folders, strict=True):
        fold = train(replace(config, fold=number, eval=None), folder, {}, code, workers)
        by_fold.append(fold.metrics["eval"])

    scores = {}
    for name, first in by_fold[0].items():
        if isinstance(first, float | None):
            values = np.array([each[name] for each in by_fold], float)
            mean = float(values.mean())
            spread = float(values.std(ddof=1))
            scores[name] = {"mean": mean, "std": spread, "values": values.tolist()}
            say("Folds", f"{name} {mean:.4f}, standard deviation {spread:.4f}")
    metrics = metrics | {"folds": scores}
    if workers.is_chief:
        lines = [
            line for each in folders for line in each.out_of_fold.read_bytes().splitlines(True)
        ]
        lines.sort(key=lambda line: json.loads(line)["row"])
        write_text(run.out_of_fold, b"".join(lines).decode())
        write_text(run.metrics, to_json(metrics, indent=2) + "\n")
        if run.mirror:
            run.mirror.send_results()
        say("Saved", f"{run.name}/{run.out_of_fold.name}")
    return metrics
