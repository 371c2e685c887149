"""A plan's epochs as tf.data datasets of (batch, targets)."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from tfbert._data.batching.batch import FILLER, Batch, assemble, tally
from tfbert._data.batching.plan import BucketPlan
from tfbert._data.batching.plan_base import Epoch, Plan
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._data.batching.tokens import Tokens
from tfbert._engine.training.stacks import stacked

_PREFETCHED = 4
_PARALLEL_CALLS = 2

StepNumbers = Sequence[int]


def epoch_dataset(
    plan: Plan, number: int, split: TokenizedSplit, steps: StepNumbers | None = None
) -> tf.data.Dataset:
    """Return an epoch's batches: all of them, or those of `steps` in that order."""
    whole = plan.epoch(number)
    chosen = range(len(whole.examples)) if steps is None else steps
    epoch = Epoch(whole.examples[chosen], lambda index: whole.step(chosen[index]))
    with tf.device("/CPU:0"):
        if isinstance(plan, BucketPlan) and plan.name == "bucket" and split.is_plain:
            dataset = _bucketed(plan, epoch, split.tokens, split.targets)
        else:
            first = split.batch(epoch.step(0))
            dataset = _numpy_map(lambda i: split.batch(epoch.step(i)), first, len(chosen))
        return prefetched(dataset)


def stacks_dataset(
    plan: Plan, number: int, split: TokenizedSplit, groups: Sequence[StepNumbers], size: int
) -> tf.data.Dataset:
    """Return each group of an epoch's steps as one stack, with the sum of their tallies."""
    epoch = plan.epoch(number)

    def load(group: int) -> tuple[Any, np.ndarray]:
        steps = [split.batch(epoch.step(index)) for index in groups[group]]
        return stacked(steps, size), np.sum([tally(batch) for batch, _ in steps], axis=0)

    with tf.device("/CPU:0"):
        # Threads would only take turns at Python's lock.
        return prefetched(_numpy_map(load, load(0), len(groups), parallel_calls=1))


def prefetched(dataset: tf.data.Dataset) -> tf.data.Dataset:
    options = tf.data.Options()
    # Closing an iterator waits for the autotuner's thread, at times for many seconds.
    options.autotune.enabled = False
    return dataset.prefetch(_PREFETCHED).with_options(options)


def read_ahead(elements: Iterable[Any]) -> Iterator[Any]:
    """Unpack the next element during the step. Even a prefetched one takes a millisecond."""
    elements = iter(elements)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, elements, None)
        while True:
            element = coming.result()
            if element is None:
                return
            coming = pool.submit(next, elements, None)
            yield element


def _numpy_map(
    function: Any, example: Any, count: int, parallel_calls: int = _PARALLEL_CALLS
) -> tf.data.Dataset:
    """Return a dataset of `function(0)`, `function(1)` and so on, each nested like `example`."""
    arrays = tf.nest.flatten(example)
    dtypes = [array.dtype for array in arrays]

    def as_list(index: np.ndarray) -> list[np.ndarray]:
        return tf.nest.flatten(function(int(index)))

    @tf.autograph.experimental.do_not_convert
    def load(index: tf.Tensor) -> Any:
        flat = tf.numpy_function(as_list, [index], dtypes, stateful=False)
        for tensor, array in zip(flat, arrays, strict=True):
            tensor.set_shape([None] * array.ndim)
        return tf.nest.pack_sequence_as(example, flat)

    return tf.data.Dataset.range(count).map(load, parallel_calls, deterministic=True)


def _bucketed(
    plan: BucketPlan, epoch: Epoch, tokens: Tokens, targets: np.ndarray
) -> tf.data.Dataset:
    """The plan orders the rows and fills each bucket's last batch, so the steps are known."""

    def load(index: int) -> dict[str, np.ndarray]:
        step = epoch.step(index)
        batch = assemble(tokens, step)
        (shape,) = step.layout
        # A filler row claims its bucket's width, to land there.
        lengths = np.where(step.examples == FILLER, shape[1], tokens.lengths[step.examples])
        return {
            "ids": batch.token_ids.reshape(shape),
            "segments": batch.segment_ids.reshape(shape),
            "length": lengths.astype(np.int32),
            "example": batch.examples,
            "target": targets[step.examples],
        }

    @tf.autograph.experimental.do_not_convert
    def cut(row: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        cut = {name: row[name][: row["length"]] for name in ("ids", "segments")}
        return row | cut | {"target": tf.ensure_shape(row["target"], targets.shape[1:])}

    @tf.autograph.experimental.do_not_convert
    def flatten(rows: dict[str, tf.Tensor]) -> tuple[Batch, tf.Tensor]:
        slots = tf.range(plan.batch_size)
        columns = tf.range(tf.shape(rows["ids"])[1])
        is_real = (columns < rows["length"][:, None]) & (rows["example"][:, None] != FILLER)
        batch = Batch(
            token_ids=tf.reshape(rows["ids"], [-1]),
            segment_ids=tf.reshape(rows["segments"], [-1]),
            positions=tf.reshape(tf.where(is_real, columns, 0), [-1]),
            sequence_ids=(tf.where(is_real, slots[:, None], FILLER),),
            starts=slots * tf.size(columns),
            examples=rows["example"],
        )
        return batch, rows["target"]

    return (
        _numpy_map(load, load(0), len(epoch.examples))
        .unbatch()
        .map(cut)
        .bucket_by_sequence_length(
            tf.autograph.experimental.do_not_convert(lambda row: row["length"]),
            [width + 1 for width in plan.widths],  # it pads to one less than the boundary
            [plan.batch_size] * (len(plan.widths) + 1),
            pad_to_bucket_boundary=True,
        )
        .map(flatten, _PARALLEL_CALLS, deterministic=True)
    )
