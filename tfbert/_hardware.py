"""What this machine has, and what this process has used. No framework."""

import os
import platform
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"


def _cpu_field(*names: str) -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            name, _, value = line.partition(":")
            if name.strip() in names:
                return value.strip()
    return ""


def cpu_name() -> str:
    return _cpu_field("model name") or platform.processor() or platform.machine()


def cpu_features() -> list[str]:
    return _cpu_field("flags", "Features").split()


def cpu_has_bfloat16() -> bool:
    return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(cpu_features())


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def has_nvidia_gpu(root: Path = Path("/")) -> bool:
    """Looks at the bus too, because the driver may be what is missing."""
    if any(root.glob("dev/nvidia[0-9]*")) or (root / "usr/lib/wsl/lib/libcuda.so").exists():
        return True
    for device in root.glob("sys/bus/pci/devices/*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
            if vendor == _NVIDIA and kind.startswith(_DISPLAY_CLASS):
                return True
    return False


def process_age() -> float:
    """Seconds since this process began."""
    if sys.platform == "linux":  # psutil's start time is good only to a second
        ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
        return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time() - psutil.Process().create_time()


def peak_memory() -> int:
    """The most resident memory that this process has held, in bytes."""
    if sys.platform == "linux":  # getrusage would count the parent's peak too
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
