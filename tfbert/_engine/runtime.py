"""Where the model runs, in what precision, and whether it is compiled."""

import ctypes
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError
from tfbert._base.hardware import cpu_has_bfloat16, cpu_name, has_nvidia_gpu, usable_cores
from tfbert._engine.compile_cache import forget_compiled_programs, is_cache_failure, leave_the_cache

OUT_OF_MEMORY = (tf.errors.ResourceExhaustedError, MemoryError)
_INSTALL = (
    'Install the gpu extra, with pip install ".[gpu]" in tfbert\'s folder, and check the driver'
)


@dataclass(frozen=True)
class Runtime:
    device: str  # CPU or GPU
    hardware: str
    precision: str
    xla: str  # auto compiles whatever will repay it
    warnings: tuple[str, ...] = ()
    index: int = 0  # among this process's devices
    engine: str | None = None  # the name of what runs the model in TensorFlow's place

    @property
    def compiles(self) -> bool:
        return self.xla != "off"

    def scope(self) -> Any:
        return tf.device(f"/{self.device}:{self.index}")

    def function(self, body: Callable[..., Any]) -> Any:
        return tf.function(body, jit_compile=self.compiles, autograph=False)

    def call(self, program: Callable[..., Any], *inputs: Any) -> Any:
        """Run one of `function`'s programs on the device."""
        with self.scope():
            try:
                return program(*inputs)
            except (tf.errors.DataLossError, tf.errors.OutOfRangeError):
                if not forget_compiled_programs():
                    raise
                # TensorFlow remembers the failure, so this process cannot try again.
                raise TfbertError(
                    "a compiled program in the cache was damaged, and has been removed. "
                    "Run the command again (train needs --overwrite)."
                ) from None
            except tf.errors.OpError as error:
                if not is_cache_failure(error):
                    raise
                if not leave_the_cache():
                    raise TfbertError(
                        "cannot save a compiled program, in the cache or in a temporary folder. "
                        "Free some space, or set TFBERT_CACHE to a folder with room."
                    ) from None
        return self.call(program, *inputs)

    def announce(self, batching: str, replicas: int = 1) -> None:
        engine = self.engine or ("XLA" if self.compiles else "no XLA")
        device = f"{self.device} ({self.hardware})"
        gpus = len(tf.config.get_visible_devices("GPU"))
        if replicas > 1:
            device = f"{replicas} replicas, here on {device}"
        elif self.device == "GPU" and gpus > 1:
            device += f", the first of {gpus}"
        say("Device", f"{device}, {self.precision}, {engine}, batching {batching}")
        for warning in self.warnings:
            warn(warning)


def abandon(variables: Iterable[tf.Variable]) -> None:
    """For those that a program was writing when it ran out of memory.

    XLA has freed their buffers, and TensorFlow does not know. To free them again would damage
    whatever lies there by then, so they are kept for ever, even past the interpreter's end.
    """
    for variable in variables:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(variable.handle))


def choose_runtime(device: str, precision: str, xla: str, takes_float16: bool = True) -> Runtime:
    gpus = tf.config.get_visible_devices("GPU")
    warnings = []
    if device == "gpu" and not gpus:
        raise TfbertError(
            f"device is gpu, but TensorFlow sees no GPU. {_INSTALL}; or use --device cpu."
        )
    if device == "auto" and not gpus and has_nvidia_gpu():
        warnings.append(
            f"this machine has a GPU that TensorFlow cannot see, so it runs on the CPU. {_INSTALL}."
        )
    if gpus and device != "cpu":
        details = tf.config.experimental.get_device_details(gpus[0])
        kind = "GPU"
        hardware = details.get("device_name", "unnamed")
        capability = details.get("compute_capability") or (0, 0)
        best = (
            "bfloat16" if capability >= (8, 0) else "float16" if capability >= (7, 0) else "float32"
        )
        best = "float32" if best == "float16" and not takes_float16 else best
    else:
        kind = "CPU"
        hardware = f"{cpu_name()}, {usable_cores()} cores"
        hardware += "; the GPU stays idle because device is cpu" if gpus else ""
        best = "bfloat16" if cpu_has_bfloat16() else "float32"
    if precision not in ("auto", "float32", best) and (kind == "CPU" or best != "bfloat16"):
        warnings.append(f"this {kind} has no fast {precision}; --precision {best} is quicker here.")
    precision = best if precision == "auto" else precision
    if precision == "float32":
        # PyTorch's float32 is whole, where TensorFlow would round it on newer GPUs.
        tf.config.experimental.enable_tensor_float_32_execution(False)
    return Runtime(kind, hardware, precision, xla, tuple(warnings))
