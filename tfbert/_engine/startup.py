"""Import TensorFlow without its log noise. Set TF_CPP_MIN_LOG_LEVEL=0 to see it."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil

from tfbert._base.errors import TfbertError
from tfbert._base.imports import quick_import
from tfbert._engine.compile_cache import keep_compiled_programs

_OPTIONAL_FOR_KERAS = ("jax", "matplotlib", "pandas", "scipy", "sklearn")


def load_tensorflow() -> tuple[Any, Any]:
    """Return TensorFlow and Keras."""
    if "keras" not in sys.modules:
        os.environ["KERAS_BACKEND"] = "tensorflow"
    wants_logs = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0"
    # TensorFlow would otherwise claim all of a GPU's memory at once.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # malloc hands a step's large buffers back to the system, which then zeroes them at every step.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(psutil.virtual_memory().total >> 18))
    keep_compiled_programs()
    with held_back(), quick_import(leaving_out=_OPTIONAL_FOR_KERAS):
        import keras
        import tensorflow as tf

        tf.config.list_physical_devices()
    if not wants_logs:
        tf.get_logger().setLevel(logging.ERROR)
    if keras.backend.backend() != "tensorflow":
        raise TfbertError(
            f"Keras is already running on {keras.backend.backend()}. "
            "Set KERAS_BACKEND=tensorflow before it is imported."
        )
    return tf, keras


@contextmanager
def held_back() -> Iterator[None]:
    """Some lines are written before any log level applies. They are shown only on failure."""
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "0":
        yield
        return
    sys.stderr.flush()
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as real:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            real.write(held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(real.fileno(), 2)
