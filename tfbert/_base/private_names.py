"""Every private name of TensorFlow and Keras that tfbert uses. Each has a test of its own."""

import ctypes
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python import _pywrap_tfe, pywrap_tfe
from tensorflow.python.eager import context

_GET_XLA_FFI_API = "_ZN3xla3ffi12GetXlaFfiApiEv"
_CALL_MODULE_VERSION = 9


def optimization_barrier(*tensors: tf.Tensor) -> list[tf.Tensor]:
    """Return the tensors. XLA moves no operation across this point."""
    return xla.optimization_barrier(*tensors)


def is_in_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def xla_ffi_api() -> ctypes.c_void_p:
    """Return the table of functions through which custom calls are registered."""
    framework = ctypes.CDLL(str(Path(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2")))
    get_api = getattr(framework, _GET_XLA_FFI_API)
    get_api.restype = ctypes.c_void_p
    return ctypes.c_void_p(get_api())


def call_stablehlo(text: str, inputs: list[tf.Tensor], outputs: Collection[Any]) -> list[tf.Tensor]:
    """Run a module inside an XLA program. Each of `outputs` has a shape and a dtype."""
    return xla.call_module(
        inputs,
        module=_serialized(text),
        version=_CALL_MODULE_VERSION,
        Tout=[output.dtype for output in outputs],
        Sout=[output.shape for output in outputs],
        platforms=["CPU"],
    )


@lru_cache(maxsize=1024)
def _serialized(text: str) -> bytes:
    return stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())


def abandon(variables: Iterable[tf.Variable]) -> None:
    """Leak the variables that a program was writing when it ran out of memory.

    XLA has freed their buffers, and TensorFlow does not know. To free them again would damage
    whatever lies there by then, so they are kept for ever, even past the interpreter's end.
    """
    for variable in variables:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(variable.handle))


def has_started() -> bool:
    """Return whether TensorFlow has fixed its devices, after which it cannot join workers."""
    return context.context()._initialized


def limit_waits(leader: str, seconds_to_join: int, seconds_of_silence: int) -> None:
    """Set the workers' timeouts. MultiWorkerMirroredStrategy has no such options, and waits 1 h."""
    context.context().configure_coordination_service(
        service_type="standalone",
        service_leader=leader,
        cluster_register_timeout_in_ms=1000 * seconds_to_join,
        heartbeat_timeout_in_ms=1000 * seconds_of_silence,
    )


@contextmanager
def other_threads_running() -> Iterator[None]:
    """Let other threads run while workers join. TensorFlow's own binding would hold the GIL."""
    own = pywrap_tfe.TFE_EnableCollectiveOps
    pywrap_tfe.TFE_EnableCollectiveOps = _enable_collective_ops
    try:
        yield
    finally:
        pywrap_tfe.TFE_EnableCollectiveOps = own


def _enable_collective_ops(capsule: Any, server: bytes) -> None:
    """Call the same function of the C library through ctypes, which releases the GIL."""
    library = ctypes.CDLL(_pywrap_tfe.__file__)
    library.TF_NewStatus.restype = ctypes.c_void_p
    library.TF_Message.restype = ctypes.c_char_p
    status = ctypes.c_void_p(library.TF_NewStatus())
    try:
        handle = _pointer_in(capsule)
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


def datasets_behind(dataset: tf.data.Dataset) -> list[tf.data.Dataset]:
    return dataset._inputs()


def layers_within(layer: keras.Layer) -> list[keras.Layer]:
    """Return the layer, and all that it holds at any depth."""
    return layer._flatten_layers()


def pass_arguments_as_they_are(layer: keras.Layer) -> None:
    """Stop Keras from turning a call's arguments into tensors, or refusing them."""
    layer._convert_input_args = False
    layer._allow_non_tensor_positional_args = True


class OptimizerBase(keras.optimizers.Optimizer):
    """For an optimizer that clips in `clipped`, and decays the weights in its `update_step`."""

    def clipped(self, gradients: list[Any]) -> list[Any]:
        """Apply Keras's own options for clipping."""
        return super()._clip_gradients(gradients)

    def index_of(self, variable: Any) -> int:
        return self._get_variable_index(variable)

    def may_decay(self, variable: Any) -> bool:
        return self._use_weight_decay(variable)

    def _clip_gradients(self, gradients: list[Any]) -> list[Any]:
        return self.clipped(gradients)

    def _apply_weight_decay(self, variables: list[keras.Variable]) -> None:
        """Do nothing, since `update_step` decays them. Keras would take a further pass."""
