"""Labelled rows of the user's own, to check an export on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfbert._config import make_config
from tfbert._console import say, warn
from tfbert._data.examples import Examples
from tfbert._data.split import hold_out
from tfbert._data.table import is_list
from tfbert._errors import TfbertError
from tfbert._tasks import Task
from tfbert._tasks.labelled import read_labelled
from tfbert.export._probes import Example

_MOST_ROWS = 2000


@dataclass(frozen=True)
class Rows:
    examples: list[Example]
    targets: np.ndarray


def sample(examples: Examples, task: Task, among: np.ndarray | None = None) -> Rows:
    if is_list(examples.texts[0]):
        raise TfbertError(f"{examples.table.source} holds token ids. Give --data a file of texts.")
    among = np.arange(len(examples)) if among is None else among
    chosen = np.sort(np.random.default_rng(0).permutation(among)[:_MOST_ROWS])
    say("Data", f"checking on {len(chosen):,} of {len(among):,} rows of {examples.table.source}")
    columns = (column.take(chosen).to_pylist() for column in examples.texts)
    return Rows(list(zip(*columns, strict=True)), task.targets(examples)[chosen])


def scored_by(run: Path, task: Task) -> Rows | None:
    """The rows that a run was scored on, if its files are still there."""
    try:
        config = make_config(run / "config.yaml", {"download": False})
        first_task, train, scored = read_labelled(config, {}, tell=lambda topic, text: None)
        if scored or not config.holdout:
            return sample(scored, task) if scored else None
        strata = first_task.strata(first_task.targets(train))
        return sample(train, task, hold_out(strata, config.holdout, config.seed)[1])
    except TfbertError as error:
        warn(f"the run's own data cannot be used for the check: {error}")
        return None
