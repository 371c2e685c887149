"""`tfbert.fit`, and the run that it returns."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfbert._base.errors import TfbertError
from tfbert._base.options import naming_keywords, option
from tfbert._base.urls import store_url
from tfbert._config.config_files import make_config
from tfbert._config.run_config import RunConfig
from tfbert._contracts.user_code import UserCode
from tfbert._data.readers.records import from_python
from tfbert._data.readers.table import Table
from tfbert._settings.shared import DATA
from tfbert._tasks.registry import all_metrics
from tfbert._training.fingerprint import resumed_settings
from tfbert._training.folds import cross_validate
from tfbert._training.run_folder import RunFolder
from tfbert._training.tracking import log_run, require_tracking
from tfbert._training.train import Run, train
from tfbert._training.workers import joined_workers

if TYPE_CHECKING:
    import keras

_WEIGHTS = "sample_weight"


@naming_keywords()
def fit(
    config: RunConfig | str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    callbacks: Sequence["keras.callbacks.Callback"] = (),
    loss: Callable[..., Any] | None = None,
    metrics: Sequence[Callable[..., Any]] = (),
    **settings: Any,
) -> Run:
    """Fine-tune a model and write its run folder.

    `settings` are RunConfig's, and beat those in `config`. `train` and `eval` may be paths,
    DataFrames, dicts of columns, lists of tuples or dicts, tensors, or data sets of tf.data or
    Hugging Face. With `resume`, the run in `out` is resumed, and supplies the settings that are
    not given. `loss(targets, logits)` gives each row's training loss, in `keras.ops`. Each of
    `metrics` takes the same two as NumPy arrays for the whole eval set, and gives a number.
    """
    if isinstance(config, RunConfig):
        settings = asdict(config) | settings
        config = None
    url = store_url(out)
    in_store = RunFolder.in_store(url, overwrite, resume) if url else None
    if in_store:
        out = in_store.path
    workers = joined_workers(config, out if resume else None, settings)
    if resume:
        settings = resumed_settings(out, overwrite, config, settings, workers)
        config = None
    given = {
        name: settings[name]
        for name in DATA
        if not isinstance(settings.get(name), str | os.PathLike | None)
    }
    weights = settings.get(_WEIGHTS)
    if not isinstance(weights, str | int | None):
        settings = settings | {_WEIGHTS: _WEIGHTS}
    code = UserCode.of(callbacks, loss, metrics, taken=all_metrics())
    folder = RunFolder(Path(), overwrite, resume)
    with workers.together():
        asked = make_config(config, settings | dict.fromkeys(given, "in memory"))
        if url and store_url(asked.model) in (url, f"{url}/model"):
            raise TfbertError(
                f"a run in a store cannot replace its own model. Choose another {option('out')}."
            )
        if workers.is_chief:
            folder = RunFolder.claim(out, asked.model, overwrite, resume)
            if asked.mlflow:
                require_tracking()
        tables = {name: from_python(data) for name, data in given.items()}
        if not isinstance(weights, str | int | None):
            tables["train"] = _with_weights(tables.get("train"), weights)
    folder = in_store or replace(folder, path=Path(workers.from_chief(str(folder.path))))
    resolved = make_config(config, settings | {name: folder.input_name(name) for name in given})
    run = train(resolved, folder, tables, code, workers)
    if run.config.folds and not run.config.fold:
        run = replace(run, metrics=cross_validate(run.config, folder, run.metrics, code, workers))
    if resolved.mlflow and workers.is_chief:
        log_run(folder, run.config, run.metrics)
    return run


def _with_weights(table: Table | None, weights: Any) -> Table:
    column = from_python({_WEIGHTS: weights}).columns[0]
    if table is None or len(table) != len(column):
        raise TfbertError(
            "sample_weight must name a column, or hold a number for each row of data in memory."
        )
    return table.with_column(_WEIGHTS, column)
