"""Where the model runs, in what precision, and whether it is compiled."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfbert._base.compile_cache import forget_compiled_programs, is_cache_failure, leave_the_cache
from tfbert._base.console import say, warn
from tfbert._base.errors import TfbertError
from tfbert._base.hardware import (
    cpu_has_amx,
    cpu_has_bfloat16,
    cpu_name,
    has_nvidia_gpu,
    usable_cores,
)
from tfbert._base.imports import process_is_ours
from tfbert._base.options import option
from tfbert._base.private_names import abandon
from tfbert._engine.tf32 import without_tf32
from tfbert._kernels.library import instruction_set, why_unavailable
from tfbert._kernels.tensorflow_calls import register_with_xla
from tfbert._memory.budget import GpuPool

OUT_OF_MEMORY = (tf.errors.ResourceExhaustedError, MemoryError)
_INSTALL = (
    'Install the gpu extra, with pip install ".[gpu]" in tfbert\'s folder, and check the driver'
)
_INTEGERS = ("int16", "int8")
_AUTOTUNING_FAILED = "All configs failed during profiling"
_NEWEST_BUILT_FOR = 9  # the compute capability at which the kernels in TensorFlow's wheel stop


class OutOfMemoryWhileCompiling(MemoryError):
    """The program has not run, so its variables are whole."""


@dataclass(frozen=True)
class Runtime:
    device: str  # CPU or GPU
    hardware: str
    precision: str
    xla: str  # auto compiles whatever will repay it
    warnings: tuple[str, ...] = ()
    index: int = 0  # among this process's devices
    kernels: str | None = None  # the instruction set of tfbert's own kernels, if they are used

    @property
    def compiles(self) -> bool:
        return self.xla != "off"

    @property
    def device_name(self) -> str:
        return f"/{self.device}:{self.index}"

    @contextmanager
    def scope(self) -> Iterator[None]:
        with tf.device(self.device_name), without_tf32():
            yield

    def pool(self) -> GpuPool | None:
        """Return what TensorFlow holds of the GPU's memory, or None on a CPU."""
        if self.device == "CPU":
            return None
        use = tf.config.experimental.get_memory_info(f"GPU:{self.index}")
        gpu = tf.config.get_visible_devices("GPU")[self.index]
        card = tf.config.list_physical_devices("GPU").index(gpu)
        return GpuPool(use["current"], use["peak"], _capability(gpu)[0], card)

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
                    "a compiled program in the cache was damaged, and has been removed. Run the "
                    f"command again; for train, add {option('resume', True)}."
                ) from None
            except tf.errors.OpError as error:
                if _AUTOTUNING_FAILED in error.message:  # XLA calls this NOT_FOUND
                    raise OutOfMemoryWhileCompiling(error.message) from None
                if not is_cache_failure(error):
                    raise
                if not leave_the_cache():
                    raise TfbertError(
                        "cannot save a compiled program, in the cache or in a temporary folder. "
                        "Free some space, or set TFBERT_CACHE to a folder with room."
                    ) from None
        return self.call(program, *inputs)

    def announce(self, batching: str, replicas: int = 1) -> None:
        engine = "XLA" if self.compiles else "no XLA"
        if self.kernels:
            engine += f" with {self.kernels} kernels"
        elif self.device == "CPU" and why_unavailable():
            engine += f" without tfbert's kernels ({why_unavailable()})"
        device = f"{self.device} ({self.hardware})"
        gpus = len(tf.config.get_visible_devices("GPU"))
        if replicas > 1:
            device = f"{replicas} replicas, here on {device}"
        elif self.device == "GPU" and gpus > 1:
            device += f", the first of {gpus}"
        say("Device", f"{device}, {self.precision}, {engine}, batching {batching}")
        for warning in self.warnings:
            warn(warning)


class GpuPathOnCpu(Runtime):
    """Makes a GPU's choices and programs, but on the CPU, where they can be tested and saved."""

    @classmethod
    def of(cls, precision: str) -> "GpuPathOnCpu":
        return cls("GPU", "simulated", precision, "auto")

    @property
    def device_name(self) -> str:
        return "/CPU:0"

    def pool(self) -> None:
        return None


def release(variables: Iterable[tf.Variable], lost: Iterable[tf.Variable]) -> None:
    """Free `variables`, which TensorFlow's registries would keep, and abandon those `lost`."""
    lost = list(lost)
    abandon(lost)
    abandoned = set(map(id, lost))
    for variable in variables:
        if id(variable) not in abandoned:
            tf.raw_ops.AssignVariableOp(resource=variable.handle, value=tf.zeros(0, variable.dtype))


def hide_gpus() -> None:
    """Leave the GPUs to other processes, unless this is a user's program, which may want them."""
    if process_is_ours():
        with suppress(RuntimeError):  # TensorFlow has already taken them
            tf.config.set_visible_devices([], "GPU")


def _capability(gpu: Any) -> tuple[int, int]:
    return tf.config.experimental.get_device_details(gpu).get("compute_capability") or (0, 0)


def fastest_cpu_precision() -> str:
    if instruction_set() and not cpu_has_amx():
        return "int16"
    return "bfloat16" if cpu_has_bfloat16() else "float32"


def choose_runtime(device: str, precision: str, xla: str, takes_float16: bool = True) -> Runtime:
    gpus = tf.config.get_visible_devices("GPU")
    if device == "gpu" and not gpus:
        raise TfbertError(
            f"device is gpu, but TensorFlow sees no GPU. {_INSTALL}; or use "
            f"{option('device', 'cpu')}."
        )
    if gpus and device != "cpu":
        return _on_gpu(gpus[0], precision, xla, takes_float16)
    hardware = f"{cpu_name()}, {usable_cores()} cores"
    warnings = []
    if gpus:
        hide_gpus()
        hardware += "; the GPU stays idle because device is cpu"
    elif device == "auto" and has_nvidia_gpu():
        warnings.append(
            f"this machine has a GPU that TensorFlow cannot see, so it runs on the CPU. {_INSTALL}."
        )
    return _on_cpu(hardware, precision, xla, warnings)


def _on_gpu(gpu: Any, precision: str, xla: str, takes_float16: bool) -> Runtime:
    if precision in _INTEGERS:
        raise TfbertError(
            f"{precision} runs only on a CPU. Add {option('device', 'cpu')}, or use "
            f"{option('precision', 'bfloat16')}."
        )
    warnings = []
    capability = _capability(gpu)
    if capability[0] > _NEWEST_BUILT_FOR:
        warnings.append(
            "this GPU is newer than TensorFlow's kernels, so the driver compiles them at first "
            "use, which may take half an hour. Set CUDA_CACHE_MAXSIZE=4294967296 to keep them."
        )
    if capability >= (8, 0):
        best = "bfloat16"
    else:
        best = "float16" if capability >= (7, 0) and takes_float16 else "float32"
        if precision not in ("auto", "float32", best):
            warnings.append(_slow_precision("GPU", precision, best))
    hardware = tf.config.experimental.get_device_details(gpu).get("device_name", "unnamed")
    precision = best if precision == "auto" else precision
    return Runtime("GPU", hardware, precision, xla, tuple(warnings))


def _on_cpu(hardware: str, precision: str, xla: str, warnings: list[str]) -> Runtime:
    best = fastest_cpu_precision()
    precision = best if precision == "auto" else precision
    kernels = instruction_set()
    if precision == "int16" and not kernels:
        raise TfbertError(
            f"int16 needs tfbert's kernels, but {why_unavailable()}. Use {option('precision')} "
            f"{best}."
        )
    is_slow = {"float16": True, "bfloat16": not cpu_has_bfloat16(), "int8": not kernels}
    if is_slow.get(precision):
        warnings.append(_slow_precision("CPU", precision, best))
    # With neither XLA nor integers, a run is plain TensorFlow, which others are checked against.
    if xla == "off" and precision not in _INTEGERS:
        kernels = None
    if kernels:
        register_with_xla()  # a program from the cache calls them without being traced
    return Runtime("CPU", hardware, precision, xla, tuple(warnings), kernels=kernels)


def _slow_precision(device: str, precision: str, best: str) -> str:
    return f"this {device} has no fast {precision}; {option('precision', best)} is quicker here."
