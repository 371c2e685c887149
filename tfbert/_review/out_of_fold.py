"""Each training row's logits, from a model trained as the run was, but without that row."""

import hashlib
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tfbert import __version__
from tfbert._base.cache import cached
from tfbert._base.console import say
from tfbert._base.workers import ALONE
from tfbert._checkpoints.json_files import read_json
from tfbert._config.config_files import to_yaml
from tfbert._config.run_config import RunConfig
from tfbert._contracts.label_names import by_name
from tfbert._contracts.task import Task
from tfbert._contracts.user_code import UserCode
from tfbert._data.columns.examples import Examples, Texts, objects
from tfbert._inference.loaded_model import LoadedModel
from tfbert._tasks.holdout import held_out
from tfbert._training.run_folder import RunFolder
from tfbert._training.train import train

_LOGITS = "logits.npy"


def out_of_fold_outputs(run: Path, config: RunConfig, task: Task, examples: Examples) -> np.ndarray:
    """They are cached, so that a second review of the same rows trains nothing."""
    targets = task.labels.targets(examples)
    digest = hashlib.sha256(f"{__version__} {to_yaml(config)} {targets.tolist()}".encode())
    digest.update(repr([column.to_pylist() for column in examples.texts]).encode())
    digest.update((run / "metrics.json").read_bytes())
    assert config.folds
    outputs = np.empty(len(examples), object)
    for number in range(1, config.folds + 1):
        own = replace(config, fold=number)
        held = held_out(own, task.labels, examples, targets).eval
        texts = tuple(column.take(held) for column in examples.texts)
        make = partial(_write_logits, run, own, task, texts)
        logits = np.load(cached(f"fold-{number}-{digest.hexdigest()[:32]}", make) / _LOGITS)
        if targets.dtype == object:  # a row of logits for each word
            logits = np.split(logits, np.cumsum(list(map(len, targets[held])))[:-1])
        outputs[held] = objects(list(logits))
    return outputs if targets.dtype == object else np.stack(list(outputs))


def _write_logits(run: Path, config: RunConfig, task: Task, texts: Texts, entry: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = RunFolder(run).folds / str(config.fold)
        if not _has_left_out(folder, config, len(texts[0])):
            say("Fold", f"{config.fold} of {config.folds}: training without {len(texts[0]):,} rows")
            folder = Path(temporary, "fold")
            train(config, RunFolder(folder), {}, UserCode(), ALONE)
        loading = {"precision": config.precision, "xla": config.xla, "device": config.device}
        model = LoadedModel(folder, loading)
        logits = np.vstack([row for chunk in model.outputs(texts) for row in chunk])
    # A head that was kept from a checkpoint has that one's order.
    order = np.array(by_name(model.task.labels.names, task.labels.names))
    np.save(entry / _LOGITS, logits[:, order])


def _has_left_out(fold: Path, config: RunConfig, rows: int) -> bool:
    """Return whether the run has this fold's model, from the data as it is now."""
    metrics = RunFolder(fold).metrics
    if not (metrics.is_file() and Path(config.train).is_file()):
        return False
    is_newer = metrics.stat().st_mtime >= Path(config.train).stat().st_mtime
    return is_newer and read_json(metrics)["eval"]["rows"] == rows
