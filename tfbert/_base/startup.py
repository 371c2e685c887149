"""Import TensorFlow without its log noise. Set TF_CPP_MIN_LOG_LEVEL=0 to see it."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import psutil

from tfbert._base.compile_cache import keep_compiled_programs
from tfbert._base.imports import quick_import

_OPTIONAL_FOR_KERAS = ("jax", "matplotlib", "pandas", "scipy", "sklearn")


@contextmanager
def loading_tensorflow() -> Iterator[None]:
    """Around the import of TensorFlow or Keras."""
    _set_environment()
    with held_back(), quick_import(leaving_out=_OPTIONAL_FOR_KERAS):
        yield
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "0" and "tensorflow" in sys.modules:
        logging.getLogger("tensorflow").setLevel(logging.ERROR)


@cache
def _set_environment() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # TensorFlow would otherwise claim all of a GPU's memory at once.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # malloc hands a step's large buffers back to the system, which then zeroes them at every step.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(psutil.virtual_memory().total >> 18))
    keep_compiled_programs()


@contextmanager
def held_back() -> Iterator[None]:
    """Hide standard error unless the block fails. TensorFlow logs before any log level applies."""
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
