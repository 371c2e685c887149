"""`train`'s data, plans and batches, as a tf.data.Dataset for a user's own model."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfbert._base.console import say
from tfbert._base.errors import TfbertError
from tfbert._base.options import naming_keywords, option
from tfbert._checkpoints.opening import open_checkpoint
from tfbert._config.run_config import RunConfig, refuse_unknown
from tfbert._contracts.task import Task
from tfbert._data.batching.plan import make_plan
from tfbert._data.columns.assignment import NoLabel
from tfbert._data.columns.examples import Examples, tell_unused, text_cells
from tfbert._data.columns.numeric import column_numbers, holds_numbers
from tfbert._data.columns.roles import TEXT_SETTING
from tfbert._data.readers.records import FROM_PYTHON, from_python
from tfbert._data.readers.sources import read_table
from tfbert._data.readers.table import Table
from tfbert._keras.batches import Features, KerasBatches
from tfbert._keras.features import PACKED, PADDED
from tfbert._settings.shared import READING
from tfbert._tasks.labelled import read_labelled, reading_of
from tfbert._tasks.registry import task_named
from tfbert._training.inheritance import inherit_preprocessor
from tfbert._training.sample_weights import without_weights

_SETTINGS = (
    *("text", "label", "label_names", "task", "sample_weight", "revision", *READING),
    *("batch_size", "batching", "length_multiple", "max_length", "long_texts", "seed"),
)


@naming_keywords()
def dataset(
    data: Any,
    model: str | os.PathLike[str],
    *,
    shuffle: bool | None = None,
    features: Sequence[str] | None = None,
    **settings: Any,
) -> tf.data.Dataset:
    """Return batches of (features, labels, sample weights), or of features if there are no labels.

    `settings` are those of `fit` that say how data is read and batched. `features` names the
    further columns to pass on; by default they are all that hold only numbers. The result has
    `label_names`, and `rows`, which are the numbers of the input's rows that it holds. By default,
    only data with labels is shuffled.
    """
    refuse_unknown(settings, _SETTINGS)
    is_file = isinstance(data, str | os.PathLike)
    given = {name: value for name, value in settings.items() if value is not None}
    config = RunConfig(model=os.fspath(model), train=data if is_file else "in memory", **given)
    table = read_table(config.train, reading_of(config)) if is_file else from_python(data)
    table, weights = without_weights(table, config.sample_weight)
    task, examples = _examples(config, table)
    if not task.is_labeller:
        raise TfbertError(f"tfbert.dataset has no batches for {task.name}. Use tfbert.fit.")

    checkpoint = open_checkpoint(config.model, config.revision, weights=False)
    preprocessor = inherit_preprocessor(config, checkpoint, task, examples, say)
    targets = task.labels.targets(examples) if examples.labels else np.zeros(len(examples))
    split = preprocessor.tokenize_split(examples, targets, use_cache=True)
    if split.tokens.window:
        raise TfbertError(
            f"some texts need several windows of {preprocessor.max_length} tokens, which only "
            f"tfbert.fit can join. Raise {option('max_length')}, or shorten them."
        )
    if split.tokens.truncated.any():
        cut = f"{split.tokens.truncated.sum():,} of {len(split):,}"
        say("Truncated", f"{cut} texts, at {preprocessor.max_length} tokens")

    extras = _extra_columns(examples, features)
    tell_unused(say, tuple(name for name in examples.unused if name not in extras))
    batches = KerasBatches(
        split=replace(split, weights=weights.of(examples) if weights else None),
        plan=make_plan(
            config.batching,
            split.sizes(config.length_multiple),
            min(config.batch_size, len(split)),
            preprocessor.max_length,
            config.seed,
        ),
        extras=extras,
        has_labels=bool(examples.labels),
    )
    # Keras says this of every tf.data.Dataset, and this one does shuffle itself.
    warnings.filterwarnings("ignore", "`shuffle=True` was passed, but will be ignored", UserWarning)
    if shuffle is None:
        shuffle = batches.has_labels
    result = batches.shuffled() if shuffle else batches.in_order()
    result.label_names = task.labels.names
    result.rows = examples.rows
    result.text_settings = preprocessor.settings | {"pair": len(examples.texts) == 2}
    return result


def _examples(config: RunConfig, table: Table) -> tuple[Task, Examples]:
    """Data without labels keeps every row, so that predictions line up with it."""
    is_list_of_pairs = table.how == FROM_PYTHON and config.text == table.names
    if not is_list_of_pairs:
        try:
            task, examples, _ = read_labelled(config, {"train": table}, _say_all_but_unused)
        except NoLabel:
            if config.label:
                raise
        else:
            return task, examples
    plainest = task_named("classification")
    columns = plainest.columns.to_predict(table, config.text).under(TEXT_SETTING)
    names = tuple(map(table.name_of, columns))
    examples = Examples(table, np.arange(len(table)), names, text_cells(table, columns), (), {})
    return plainest.with_names(), examples


def _say_all_but_unused(topic: str, text: str) -> None:
    """Leave unused columns for later, since some of them become features."""
    if topic != "Unused":
        say(topic, text)


def _extra_columns(examples: Examples, names: Sequence[str] | None) -> Features:
    table = examples.table
    if names is None:
        taken = {*examples.text_names, *(column.name for column in examples.labels)}
        free = [index for index in range(len(table.names)) if table.name_of(index) not in taken]
        names = [table.name_of(index) for index in free if holds_numbers(table, index)]
        names = [name for name in names if name not in (*PADDED, *PACKED)]
    elif set(names) & {*PADDED, *PACKED}:
        raise TfbertError("a feature has the name of one of the encoder's inputs. Rename it.")
    return {
        name: column_numbers(table, table.require(name, "features"), examples.rows)[:, None]
        for name in names
    }
