"""Which kernels a runtime's programs use."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tfbert._engine.cpu_arithmetic import CpuArithmetic
from tfbert._engine.native_arithmetic import CompiledNativeArithmetic, NativeArithmetic
from tfbert._engine.runtime import Runtime
from tfbert._engine.shared_blocks import SharedBlocks
from tfbert._models.arithmetic import Arithmetic, using


def arithmetic_for(runtime: Runtime) -> Arithmetic:
    if not runtime.compiles:
        return NativeArithmetic() if runtime.kernels else Arithmetic()
    if runtime.kernels:
        return CompiledNativeArithmetic()
    return CpuArithmetic() if runtime.device == "CPU" else SharedBlocks()


def with_arithmetic(runtime: Runtime, body: Callable[..., Any]) -> Callable[..., Any]:
    """Return `body`, run with the device's arithmetic.

    Prediction needs it too: XLA multiplies in float32 after a transpose that stands by itself.
    """

    def run(*inputs: Any) -> Any:
        with using(arithmetic_for(runtime)):
            return body(*inputs)

    return run


def uncompiled(runtime: Runtime, body: Callable[..., Any]) -> Callable[..., Any]:
    """Like `with_arithmetic`, for a body that runs eagerly."""
    return with_arithmetic(replace(runtime, xla="off"), body)
