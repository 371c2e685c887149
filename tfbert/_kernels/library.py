"""Chooses an instruction set, loads its library of kernels, and calls them on numpy arrays."""

import ctypes
import math
import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfbert._base.errors import TfbertError
from tfbert._base.hardware import cpu_features, usable_cores

FOLDER = Path(__file__).parent
_AVX512 = {"avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512_vnni"}
# What each needs of the processor, the fastest first.
INSTRUCTION_SETS = {
    "avx512_zen": _AVX512 | {"sse4a"},  # which only AMD's have
    "avx512_vnni": _AVX512,
    "avx_vnni": {"avx2", "fma", "avx_vnni"},
    "avx2": {"avx2", "fma"},
}
_VARIABLE = "TFBERT_KERNELS"
_CACHE_LINE = 64


class KernelOutput(NamedTuple):
    shape: tuple[int, ...]
    dtype: str = "float32"
    replaces: str | None = None  # an input whose memory it may take
    is_scratch: bool = False  # XLA then plans its memory, but nothing reads it afterwards


class KernelCall(NamedTuple):
    kernel: str
    inputs: dict[str, Any]  # arrays or tensors
    outputs: dict[str, KernelOutput]
    settings: dict[str, float]

    @property
    def numbers(self) -> dict[str, float]:
        """The settings, and each array's place among all of them."""
        places = {name: place for place, name in enumerate([*self.inputs, *self.outputs])}
        return {name: float(value) for name, value in (self.settings | places).items()}


def runnable_instruction_sets() -> list[str]:
    features = set(cpu_features())
    return [name for name, needs in INSTRUCTION_SETS.items() if needs <= features]


@cache
def why_unavailable() -> str | None:
    wanted = os.environ.get(_VARIABLE)
    runnable = runnable_instruction_sets()
    if wanted == "off":
        return f"{_VARIABLE} is off"
    if not runnable:
        return "they need Linux on an x86-64 processor with AVX2"
    if not _path_of(runnable[0]).exists():
        return "they were not built; install tfbert with pip"
    if wanted and wanted not in runnable:
        choices = ", ".join(runnable)
        raise TfbertError(f"{_VARIABLE} is {wanted!r}. On this processor, use {choices} or off.")
    return None


@cache
def instruction_set() -> str | None:
    """Return the one that the kernels use, or None if they cannot run here."""
    if why_unavailable():
        return None
    return os.environ.get(_VARIABLE) or runnable_instruction_sets()[0]


@cache
def library() -> ctypes.CDLL:
    name = instruction_set()
    assert name
    return ctypes.CDLL(str(_path_of(name)))


def _path_of(instruction_set: str) -> Path:
    return FOLDER / f"lib{instruction_set}.so"


def size_of(what: str, *numbers: int) -> int:
    """Ask the library how much memory a kernel needs."""
    function = getattr(library(), f"tfbert_{what}")
    function.restype = ctypes.c_int64
    return function(*map(ctypes.c_int64, numbers))


def on_arrays(call: KernelCall, threads: int | None = None) -> dict[str, np.ndarray]:
    """Run a kernel outside XLA."""
    outputs = {name: _empty(output) for name, output in call.outputs.items()}
    run_in_place(
        call, [*map(np.ascontiguousarray, call.inputs.values()), *outputs.values()], threads
    )
    return outputs


def run_in_place(call: KernelCall, memory: list[np.ndarray], threads: int | None = None) -> None:
    """`memory` has an array for each of the call's inputs, and then for each output."""
    arrays = [
        _ArrayStruct(each.ctypes.data, math.prod(each.shape[:-1]), each.shape[-1])
        for each in memory
    ]
    settings = [_Setting(name.encode(), len(name), value) for name, value in call.numbers.items()]
    arguments = _Call(
        (_ArrayStruct * len(arrays))(*arrays),
        (_Setting * len(settings))(*settings),
        len(settings),
        threads or usable_cores(),
    )
    kernel = getattr(library(), f"tfbert_{call.kernel}")
    kernel.restype = ctypes.c_char_p
    problem = kernel(ctypes.byref(arguments))
    if problem:
        raise ValueError(problem.decode())


def _empty(output: KernelOutput) -> np.ndarray:
    """Return an uninitialized array that starts on a cache line, as XLA's arrays do."""
    size = math.prod(output.shape) * np.dtype(output.dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(output.dtype).reshape(output.shape)


# These three mirror native/call.h.
class _ArrayStruct(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("rows", ctypes.c_int64), ("columns", ctypes.c_int64))


class _Setting(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("length", ctypes.c_int64), ("value", ctypes.c_double))


class _Call(ctypes.Structure):
    _fields_ = (
        ("arrays", ctypes.POINTER(_ArrayStruct)),
        ("settings", ctypes.POINTER(_Setting)),
        ("setting_count", ctypes.c_int64),
        ("thread_count", ctypes.c_int64),
        ("schedule", ctypes.c_void_p),
        ("pool", ctypes.c_void_p),
    )
