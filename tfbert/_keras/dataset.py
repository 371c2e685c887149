"""`train`'s data, plans and batches, as a tf.data.Dataset for a user's own model."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import tensorflow as tf

from tfbert._api.messages import naming_keywords
from tfbert._base.console import say
from tfbert._base.errors import TfbertError
from tfbert._checkpoints.checkpoint import open_checkpoint
from tfbert._config.run_config import READING, RunConfig, refuse_unknown
from tfbert._data.batching.batch import FILLER, Step, assemble, padded_step
from tfbert._data.batching.plan import make_plan, steps_in_order
from tfbert._data.batching.plan_base import Plan
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.batching.tokens import ranges
from tfbert._data.columns.assignment import NoLabel
from tfbert._data.columns.examples import Examples, text_cells
from tfbert._data.columns.numeric import column_numbers, holds_numbers
from tfbert._data.columns.roles import TEXT_FLAG
from tfbert._data.readers.records import FROM_PYTHON, from_python
from tfbert._data.readers.sources import read_table
from tfbert._data.readers.table import Table
from tfbert._engine.pipeline import prefetched
from tfbert._families.heads import SEQUENCE_CLASSIFICATION, TOKEN_CLASSIFICATION
from tfbert._keras.features import PACKED, PADDED, packed_features, padded_features
from tfbert._tasks.classification.task import Classification
from tfbert._tasks.labelled import read_labelled, reading_of
from tfbert._tasks.task import Task
from tfbert._training.inheritance import inherit_preprocessing
from tfbert._training.sample_weights import without_weights

_SETTINGS = (
    *("text", "label", "label_names", "task", "sample_weight", "revision", *READING),
    *("batch_size", "batching", "length_multiple", "max_length", "long_texts", "seed"),
)
_PARALLEL_CALLS = 2

Arrays = dict[str, np.ndarray]


@naming_keywords()
def dataset(
    data: Any,
    model: str | os.PathLike[str],
    *,
    shuffle: bool = True,
    features: Sequence[str] | None = None,
    **settings: Any,
) -> tf.data.Dataset:
    """Return batches of (features, labels, sample weights), or of features if there are no labels.

    `settings` are those of `fit` that say how data is read and batched. `features` names the
    further columns to pass on; by default they are all that hold only numbers. The result has
    `label_names`, and `rows`, which are the numbers of the input's rows that it holds.
    """
    refuse_unknown(settings, _SETTINGS)
    is_file = isinstance(data, str | os.PathLike)
    given = {name: value for name, value in settings.items() if value is not None}
    config = RunConfig(model=os.fspath(model), train=data if is_file else "in memory", **given)
    table = read_table(config.train, reading_of(config)) if is_file else from_python(data)
    table, weights = without_weights(table, config.sample_weight)
    task, examples = _examples(config, table)
    if task.head not in (SEQUENCE_CLASSIFICATION, TOKEN_CLASSIFICATION):
        raise TfbertError(f"tfbert.dataset has no batches for {task.name}. Use tfbert.fit.")

    checkpoint = open_checkpoint(config.model, config.revision, weights=False)
    pairs = len(examples.texts) == 2
    asked = inherit_preprocessing(config, checkpoint, task, pairs, say)
    preprocessor = task.preprocessor(checkpoint, asked, pairs)
    targets = task.labels.targets(examples) if examples.labels else np.zeros(len(examples))
    split = preprocessor.tokenize_split(examples, targets, use_cache=True)
    if split.tokens.window:
        raise TfbertError(
            f"some texts need several windows of {preprocessor.max_length} tokens, which only "
            "tfbert.fit can join. Raise --max-length, or shorten them."
        )
    if split.tokens.truncated.any():
        cut = f"{split.tokens.truncated.sum():,} of {len(split):,}"
        say("Truncated", f"{cut} texts, at {preprocessor.max_length} tokens")

    batches = _Batches(
        split=replace(split, weights=weights.of(examples) if weights else None),
        plan=make_plan(
            config.batching,
            split.sizes(config.length_multiple),
            min(config.batch_size, len(split)),
            preprocessor.max_length,
            config.seed,
        ),
        extras=_extra_columns(examples, features),
        has_labels=bool(examples.labels),
    )
    # Keras says this of every tf.data.Dataset, and this one does shuffle itself.
    warnings.filterwarnings("ignore", "`shuffle=True` was passed, but will be ignored", UserWarning)
    result = batches.shuffled() if shuffle else batches.in_order()
    result.label_names = task.labels.names
    result.rows = examples.rows
    return result


def _examples(config: RunConfig, table: Table) -> tuple[Task, Examples]:
    """Data without labels keeps every row, so that predictions line up with it."""
    is_list_of_pairs = table.how == FROM_PYTHON and config.text == table.names
    if not is_list_of_pairs:
        try:
            task, examples, _ = read_labelled(config, {"train": table})
        except NoLabel:
            if config.label:
                raise
        else:
            return task, examples
    columns = Classification.columns.to_predict(table, config.text).under(TEXT_FLAG)
    names = tuple(map(table.name_of, columns))
    examples = Examples(table, np.arange(len(table)), names, text_cells(table, columns), (), {})
    return Classification.with_names(), examples


def _extra_columns(examples: Examples, names: Sequence[str] | None) -> Arrays:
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


@dataclass(frozen=True)
class _Batches:
    split: TokenizedSplit
    plan: Plan
    extras: Arrays
    has_labels: bool

    def shuffled(self) -> tf.data.Dataset:
        """Each pass takes the plan's next epoch."""
        epoch_of = lru_cache(2)(self.plan.epoch)
        epochs = count()
        return self._dataset(
            self.plan.steps_per_epoch,
            lambda: next(epochs),
            lambda epoch, index: self._filled(epoch_of(epoch).step(index)),
            has_short_batch=False,
        )

    def in_order(self) -> tf.data.Dataset:
        """The last batch is short, so that there is no filler at all."""
        steps = steps_in_order(self.plan)
        return self._dataset(
            len(steps),
            lambda: 0,
            lambda epoch, index: self._element(steps[index], np.arange(len(steps[index].examples))),
            has_short_batch=len(self.split) % self.plan.batch_size > 0,
        )

    def _filled(self, step: Step) -> Any:
        """Empty slots show the step's examples again, so that no layer or metric sees nonsense."""
        real = np.flatnonzero(step.examples != FILLER)
        shown = np.concatenate([real, np.resize(real, len(step.examples) - len(real))])
        element = self._element(step, shown)
        if self.has_labels:
            # Keras divides by the number of rows, so the real ones make up for the others.
            _, _, weights = element
            weights[len(real) :] = 0
            weights *= len(shown) / len(real)
        return element

    def _element(self, step: Step, slots: np.ndarray) -> Any:
        """Return the step's arrays, with a row for each of `slots`."""
        split = self.split
        examples = step.examples[slots]
        width = step.layout[0][1]
        if self.plan.name == "pack":
            batch = assemble(split.tokens, step)
            features = packed_features(batch._replace(starts=batch.starts[slots]))
            features["examples"] = batch.examples
        else:
            features = padded_features(assemble(split.tokens, padded_step(examples, width)))
        features |= {name: values[examples] for name, values in self.extras.items()}
        if not self.has_labels:
            return features

        weights = np.ones(len(examples), np.float32)
        if split.weights is not None:
            weights = split.weights[examples]
        if split.token_targets is None:
            labels = split.targets[examples]
            return features, labels.astype(np.float32) if labels.ndim > 1 else labels, weights
        tags = split.token_targets.take(examples)
        labels = np.full((len(examples), width), -1, np.int32)
        labels[np.arange(width) < tags.lengths[:, None]] = tags.ids[
            ranges(tags.starts, tags.lengths)
        ]
        return features, np.maximum(labels, 0), weights[:, None] * (labels >= 0)

    def _dataset(
        self, steps: int, next_epoch: Any, element: Any, has_short_batch: bool
    ) -> tf.data.Dataset:
        first = element(0, 0)
        arrays = tf.nest.flatten(first)
        shapes = [list(array.shape) for array in arrays]
        others = [element(0, steps - 1)] if has_short_batch else []
        for shape, *alike in zip(shapes, *map(tf.nest.flatten, others), strict=True):
            if any(len(array) != shape[0] for array in alike):
                shape[0] = None
        if len(self.plan.layouts) > 1:
            shapes = self._with_any_width(first, shapes)

        def as_list(epoch: np.ndarray, index: np.ndarray) -> list[np.ndarray]:
            return tf.nest.flatten(element(int(epoch), int(index)))

        @tf.autograph.experimental.do_not_convert
        def load(epoch: tf.Tensor, index: tf.Tensor) -> Any:
            flat = tf.numpy_function(as_list, [epoch, index], [array.dtype for array in arrays])
            return tf.nest.pack_sequence_as(first, list(map(tf.ensure_shape, flat, shapes)))

        @tf.autograph.experimental.do_not_convert
        def one_pass(_: tf.Tensor) -> tf.data.Dataset:
            epoch = tf.numpy_function(lambda: np.int64(next_epoch()), [], tf.int64)
            return tf.data.Dataset.from_tensor_slices((tf.fill([steps], epoch), tf.range(steps)))

        with tf.device("/CPU:0"):
            numbers = tf.data.Dataset.range(1).flat_map(one_pass)
            numbers = numbers.apply(tf.data.experimental.assert_cardinality(steps))
            return prefetched(numbers.map(load, _PARALLEL_CALLS, deterministic=True))

    def _with_any_width(self, element: Any, shapes: list[list[Any]]) -> list[list[Any]]:
        """Buckets differ in the width of the token ids, and of tags and their weights."""
        features, *rest = element if self.has_labels else [element]
        by_token = [features[name] for name in PADDED]
        if self.split.token_targets is not None:
            by_token += rest
        return [
            [shape[0], None] if any(array is each for each in by_token) else shape
            for array, shape in zip(tf.nest.flatten(element), shapes, strict=True)
        ]
