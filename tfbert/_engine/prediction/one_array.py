"""A small batch reaches its program as one array, since each array costs Python's time."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfbert._data.batching.batch import Batch
from tfbert._engine.runtime import Runtime

Program = Callable[[Batch], tf.Tensor]


def one_array_program(runtime: Runtime, forward: Program, example: Batch) -> Program:
    """Return `forward` as a program for batches of int32 arrays with `example`'s shapes."""
    arrays = tf.nest.flatten(example)

    def from_one_array(joined: tf.Tensor) -> tf.Tensor:
        parts = tf.split(joined, [array.size for array in arrays])
        shaped = [tf.reshape(part, like.shape) for part, like in zip(parts, arrays, strict=True)]
        return forward(tf.nest.pack_sequence_as(example, shaped))

    # Finding the trace again at each call would take a tenth of a short text's time.
    with runtime.scope():
        joined = tf.TensorSpec([sum(array.size for array in arrays)], tf.int32)
        program = runtime.function(from_one_array).get_concrete_function(joined)

    def run(batch: Batch) -> tf.Tensor:
        return program(tf.constant(np.concatenate(tf.nest.flatten(batch), None, dtype=np.int32)))

    return run
