"""Newer GPUs round float32 multiplications to TF32, unless the whole process is told not to."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

_lock = threading.Lock()
_found: list[bool] = []  # what each open scope found. The first is the user's own setting


@contextmanager
def without_tf32() -> Iterator[None]:
    """Turn TF32 off. The last scope to end, on any thread, gives the user's setting back."""
    with _lock:
        _found.append(tf.config.experimental.tensor_float_32_execution_enabled())
        tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        with _lock:
            tf.config.experimental.enable_tensor_float_32_execution(_found.pop())
