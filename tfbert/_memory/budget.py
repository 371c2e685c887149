"""The memory that a job may use."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError
from tfbert._base.hardware import free_gpu_memory, free_host_memory, resident_memory
from tfbert._base.options import option
from tfbert._base.sizes import parse_size, show_size

_USABLE = 0.9  # the rest is for the estimate's error
# What TensorFlow leaves to CUDA's libraries, by the newest compute capability that it holds for.
_RESERVED_MIB = {6: 500, 7: 1050, 8: 1536, math.inf: 1800}


class GpuPool(NamedTuple):
    """TensorFlow's memory on a card. It keeps what it has once held, for its own later use."""

    current: int
    peak: int
    capability: int
    card: int = 0  # its number in CUDA


@dataclass(frozen=True)
class Budget:
    device: str
    bytes: float  # infinite where it is unknown
    in_use: int  # by this process on the device, before any model
    is_limit: bool  # or else what is free

    def holds(self, need: int) -> bool:
        return need <= self.in_use + _USABLE * (self.bytes - self.in_use)

    def enough_for(self, need: int) -> float:
        """Return the least budget that holds `need`, and still does once it is rounded."""
        rounding = 0.06 * 2**30 if need > 2**29 else 2**24
        return self.in_use + (need - self.in_use) / _USABLE + rounding

    def warn_if_passed(self, peak: int) -> None:
        if peak > self.bytes:
            warn(f"this process has held {show_size(peak)}, which is over the {self}.")

    @property
    def remedy(self) -> str:
        return f"Raise {option('memory_limit')}" if self.is_limit else "Free some memory"

    def __str__(self) -> str:
        if math.isinf(self.bytes):
            return "an unknown amount, since nvidia-smi does not answer"
        kind = "allowed" if self.is_limit else "free"
        place = " on the GPU" if self.device == "GPU" else ""
        return f"{show_size(self.bytes)} {kind}{place}"


def find_budget(
    device: str, limit: str | None, loaded: int = 0, pool: GpuPool | None = None
) -> Budget:
    """`loaded` bytes of this process are the model's own weights, which the estimates count."""
    if device == "GPU":
        in_use = 0
        free = _room_on_the_gpu(pool or GpuPool(0, 0, 0))
    else:
        in_use = max(0, resident_memory() - loaded)
        free = resident_memory() + free_host_memory()
    allowed = parse_size(limit) if limit else None
    if not allowed:
        return Budget(device, math.inf if free is None else free, in_use, False)
    if free is not None and allowed > free:
        warn(f"memory_limit is {limit}, but only {show_size(free)} is free.")
    return Budget(device, allowed, in_use, True)


def _room_on_the_gpu(pool: GpuPool) -> int | None:
    free = free_gpu_memory(pool.card)
    at_first = _first_free_gpu_memory(pool.card)
    if free is None or at_first is None:
        return None
    reserved = next(mib for newest, mib in _RESERVED_MIB.items() if pool.capability <= newest)
    # TensorFlow fixes its limit as it starts. Others may have taken some of that room since.
    limit = min(at_first - (reserved << 20), free + pool.peak)
    return max(0, limit - pool.current)


@cache
def _first_free_gpu_memory(card: int) -> int | None:
    return free_gpu_memory(card)


def require_room_to_load(size: int) -> None:
    """Refuse weights that do not fit, since loading them would get the process killed."""
    free = free_host_memory()
    if size > free:
        raise TfbertError(
            f"the model's weights alone need {show_size(size)} of memory, and {show_size(free)} is "
            "free. Free some memory, or use a smaller model."
        )
