"""A plan's steps as the elements that Keras takes, with one row for each real example."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import tensorflow as tf

from tfbert._data.batching.batch import FILLER, Step, assemble, padded_step
from tfbert._data.batching.plan import steps_in_order
from tfbert._data.batching.plan_base import Plan
from tfbert._data.batching.ranges import ranges
from tfbert._data.batching.tokenized_split import TokenizedSplit
from tfbert._engine.training.pipeline import prefetched
from tfbert._keras.features import PACKED, PADDED, packed_features, padded_features
from tfbert._keras.prediction_order import refuse_predict

_PARALLEL_CALLS = 2

Features = dict[str, np.ndarray]


@dataclass(frozen=True)
class KerasBatches:
    split: TokenizedSplit
    plan: Plan
    extras: Features
    has_labels: bool

    def shuffled(self) -> tf.data.Dataset:
        """Each pass takes the plan's next epoch."""
        epoch_of = lru_cache(2)(self.plan.epoch)
        epochs = count()

        def next_epoch() -> int:
            refuse_predict(data)
            return next(epochs)

        data = self._dataset(
            self.plan.steps_per_epoch, next_epoch, lambda epoch, index: epoch_of(epoch).step(index)
        )
        return data

    def in_order(self) -> tf.data.Dataset:
        steps = steps_in_order(self.plan)
        return self._dataset(len(steps), lambda: 0, lambda epoch, index: steps[index])

    def _element(self, step: Step) -> Any:
        split = self.split
        examples = step.examples[step.examples != FILLER]
        width = step.layout[0][1]
        if self.plan.name == "pack":
            features = packed_features(assemble(split.tokens, self._with_empty_slots_last(step)))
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

    def _with_empty_slots_last(self, step: Step) -> Step:
        """The encoder always computes a whole batch, and then drops the empty slots."""
        is_real = step.examples != FILLER
        empty = (0, self.plan.batch_size - is_real.sum())
        return replace(
            step,
            examples=np.pad(step.examples[is_real], empty, constant_values=FILLER),
            starts=np.pad(step.starts[is_real], empty),
        )

    def _dataset(
        self, steps: int, next_epoch: Callable[[], int], step_at: Callable[[int, int], Step]
    ) -> tf.data.Dataset:
        first = self._element(step_at(0, 0))
        dtypes = [array.dtype for array in tf.nest.flatten(first)]
        shapes = self._shapes(first, has_short_batch=steps * self.plan.batch_size > len(self.split))

        def as_list(epoch: np.ndarray, index: np.ndarray) -> list[np.ndarray]:
            return tf.nest.flatten(self._element(step_at(int(epoch), int(index))))

        @tf.autograph.experimental.do_not_convert
        def load(epoch: tf.Tensor, index: tf.Tensor) -> Any:
            flat = tf.numpy_function(as_list, [epoch, index], dtypes)
            return tf.nest.pack_sequence_as(first, list(map(tf.ensure_shape, flat, shapes)))

        @tf.autograph.experimental.do_not_convert
        def one_pass(_: tf.Tensor) -> tf.data.Dataset:
            epoch = tf.numpy_function(lambda: np.int64(next_epoch()), [], tf.int64)
            return tf.data.Dataset.from_tensor_slices((tf.fill([steps], epoch), tf.range(steps)))

        with tf.device("/CPU:0"):
            numbers = tf.data.Dataset.range(1).flat_map(one_pass)
            numbers = numbers.apply(tf.data.experimental.assert_cardinality(steps))
            return prefetched(numbers.map(load, _PARALLEL_CALLS, deterministic=True))

    def _shapes(self, element: Any, has_short_batch: bool) -> list[list[int | None]]:
        """Return the shape of each array, with None where batches differ."""
        features, *labels_and_weights = element if self.has_labels else [element]
        is_packed = self.plan.name == "pack"
        of_whole_batch = [features[name] for name in PACKED if is_packed and name != "examples"]
        of_bucket_width = []
        if len(self.plan.layouts) > 1:
            of_bucket_width = [features[name] for name in PADDED]
            if self.split.token_targets is not None:
                of_bucket_width += labels_and_weights

        shapes = []
        for array in tf.nest.flatten(element):
            shape = list(array.shape)
            if has_short_batch and not any(array is each for each in of_whole_batch):
                shape[0] = None
            if any(array is each for each in of_bucket_width):
                shape[1] = None
            shapes.append(shape)
        return shapes
