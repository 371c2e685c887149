"""The inputs of several steps in one set of arrays, with a first axis for the steps.

Whole numbers travel as uint32, since TensorFlow keeps int32 tensors in the host's memory.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfbert._data.batching.batch import size
from tfbert._data.batching.plan_base import Plan

_MOST_STEPS = 32
_MOST_TOKENS = 1 << 16  # in a call, for which a stop signal has to wait


def steps_in_a_stack(plan: Plan) -> int:
    if len(plan.layouts) > 1:
        return 1
    return int(np.clip(_MOST_TOKENS // size(plan.layouts[0]), 1, _MOST_STEPS))


def stacked(steps: Sequence[Any], count: int) -> Any:
    """Stack the steps' arrays. The last step is repeated to make `count`."""

    def stack(*arrays: np.ndarray) -> np.ndarray:
        array = np.stack([*arrays, *[arrays[-1]] * (count - len(arrays))])
        return array.view(np.uint32) if array.dtype == np.int32 else array

    flat = zip(*map(tf.nest.flatten, steps), strict=True)
    return tf.nest.pack_sequence_as(steps[0], [stack(*arrays) for arrays in flat])


def stack_of_one(step: Any, count: int) -> Any:
    arrays = tf.nest.map_structure(np.asarray, step)
    return tf.nest.map_structure(tf.constant, stacked([arrays], count))


def step_of(stack: Any, index: tf.Tensor) -> Any:
    def row(tensor: tf.Tensor) -> tf.Tensor:
        own = tf.gather(tensor, index)
        return tf.bitcast(own, tf.int32) if own.dtype == tf.uint32 else own

    return tf.nest.map_structure(row, stack)
