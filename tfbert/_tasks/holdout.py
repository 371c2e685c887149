"""Which examples of the training file are scored, when there is no eval file."""

from typing import NamedTuple

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._contracts.labels import Labels
from tfbert._data.batching.split import fold_numbers, hold_out
from tfbert._data.columns.examples import Examples
from tfbert._settings.shared import Settings
from tfbert._tasks.data_warnings import text_codes


class HeldOut(NamedTuple):
    train: np.ndarray
    eval: np.ndarray
    how: str  # for the console


class NothingToHoldOut(TfbertError):
    """Whatever was held out would take a whole label from training."""


class _Groups(NamedTuple):
    """Examples that must stay on one side."""

    numbers: np.ndarray  # each example's group
    strata: np.ndarray  # each group's
    kind: str


def held_out(config: Settings, labels: Labels, examples: Examples, targets: np.ndarray) -> HeldOut:
    """Return the config's fold, or else its share."""
    groups = _groups(config, labels, examples, targets)
    count = len(groups.strata)
    if config.folds and config.fold:
        if count < config.folds:
            raise TfbertError(
                f"there are {config.folds} folds for {count} {groups.kind}. Use fewer."
            )
        is_held = fold_numbers(groups.strata, config.folds, config.seed) == config.fold
    elif count < len(examples) and count == len(np.unique(groups.strata)):
        raise NothingToHoldOut(
            f"the rows have too few different {groups.kind} to hold some out, so there is no "
            f"score. Give {option('eval')} for one."
        )
    else:
        is_held = np.isin(np.arange(count), hold_out(groups.strata, config.holdout, config.seed)[1])
    is_held = is_held[groups.numbers]
    how = "stratified" if labels.groups(targets) is None else f"whole {groups.kind}"
    return HeldOut(np.flatnonzero(~is_held), np.flatnonzero(is_held), f"{how}, seed {config.seed}")


def _groups(config: Settings, labels: Labels, examples: Examples, targets: np.ndarray) -> _Groups:
    own = labels.groups(targets)
    if own is not None:
        distinct, numbers = np.unique(own, return_inverse=True)
        return _Groups(numbers, np.zeros(len(distinct), int), labels.groups_are)
    strata = labels.strata(targets)
    if config.holdout_by == "row":
        return _Groups(np.arange(len(examples)), strata, "rows")
    _, firsts, numbers = np.unique(text_codes([examples.texts]), True, True)
    return _Groups(numbers, strata[firsts], "texts")
