"""Let other Python threads run while TensorFlow waits for the workers.

Its own binding holds the interpreter's lock for all that time. ctypes gives the lock up.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python import _pywrap_tfe, pywrap_tfe


@contextmanager
def other_threads_running() -> Iterator[None]:
    own = pywrap_tfe.TFE_EnableCollectiveOps
    pywrap_tfe.TFE_EnableCollectiveOps = _enable_collective_ops
    try:
        yield
    finally:
        pywrap_tfe.TFE_EnableCollectiveOps = own


def _enable_collective_ops(context: Any, server: bytes) -> None:
    library = ctypes.CDLL(_pywrap_tfe.__file__)
    library.TF_NewStatus.restype = ctypes.c_void_p
    library.TF_Message.restype = ctypes.c_char_p
    status = ctypes.c_void_p(library.TF_NewStatus())
    try:
        handle = _pointer_in(context)
        library.TFE_EnableCollectiveOps(handle, server, ctypes.c_size_t(len(server)), status)
        code = library.TF_GetCode(status)
        if code != tf.errors.OK:
            raise tf.errors.OpError(None, None, library.TF_Message(status).decode(), code)
    finally:
        library.TF_DeleteStatus(status)


def _pointer_in(capsule: Any) -> ctypes.c_void_p:
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.c_void_p(get_pointer(capsule, get_name(capsule)))
