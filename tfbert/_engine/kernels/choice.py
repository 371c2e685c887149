"""Which kernels a runtime's programs use."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tfbert._engine.kernels.native import CompiledNativeKernels, NativeKernels
from tfbert._engine.kernels.shared_blocks import SharedBlocks
from tfbert._engine.kernels.xla_cpu import XlaCpuKernels
from tfbert._engine.runtime import Runtime
from tfbert._models.kernels import Kernels, using


def kernels_for(runtime: Runtime) -> Kernels:
    if not runtime.compiles:
        return NativeKernels() if runtime.kernels else Kernels()
    if runtime.kernels:
        return CompiledNativeKernels()
    return XlaCpuKernels() if runtime.device == "CPU" else SharedBlocks()


def with_kernels(runtime: Runtime, body: Callable[..., Any]) -> Callable[..., Any]:
    """Return `body`, run with the device's kernels.

    Prediction needs it too: XLA multiplies in float32 after a transpose that stands by itself.
    """

    def run(*inputs: Any) -> Any:
        with using(kernels_for(runtime)):
            return body(*inputs)

    return run


def uncompiled(runtime: Runtime, body: Callable[..., Any]) -> Callable[..., Any]:
    """Like `with_kernels`, for a body that runs eagerly."""
    return with_kernels(replace(runtime, xla="off"), body)
