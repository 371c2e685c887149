"""Keras's `predict` cannot put shuffled rows back in order, so it may not have them.

Keras does not tell a dataset who reads it. Only the call stacks show that.
"""

import inspect
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tfbert._base.errors import TfbertError
from tfbert._base.private_names import datasets_behind


def refuse_predict(shuffled: tf.data.Dataset) -> None:
    """Raise if a `predict` is reading this dataset, or one made from it."""
    if any(_is_made_from(given, shuffled) for given in _inputs_of_predict()):
        raise TfbertError(
            "this tfbert.dataset is shuffled, so predictions would not line up with its rows. "
            "Make it with shuffle=False."
        )


def _inputs_of_predict() -> Iterator[Any]:
    """A dataset runs on a thread of its own, so every thread is looked at."""
    predict = inspect.unwrap(keras.Model.predict).__code__
    for top in sys._current_frames().values():
        for frame, _ in traceback.walk_stack(top):
            if frame.f_code is predict:
                yield frame.f_locals["x"]


def _is_made_from(data: Any, source: tf.data.Dataset) -> bool:
    if not isinstance(data, tf.data.Dataset):
        return False
    return data is source or any(_is_made_from(each, source) for each in datasets_behind(data))
