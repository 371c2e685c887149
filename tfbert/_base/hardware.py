"""What this machine has, and what this process has used. No framework."""

import ctypes
import os
import platform
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from tfbert._base.processes import run_script

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"
# Versions 2 and 1: the mount, the files of the limit and the usage, and what counts as cache.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "active_file", "inactive_file"),
    "memory": (
        *("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
        *("total_active_file", "total_inactive_file"),
    ),
}

_most_cores: int | None = None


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


def cpu_has_amx() -> bool:
    return "amx_bf16" in cpu_features()


def limit_cores(count: int) -> None:
    """Use only so many, as one of several workers on a machine. Call it before TensorFlow runs."""
    global _most_cores
    _most_cores = count
    for variable in (
        "TF_NUM_INTRAOP_THREADS",
        "RAYON_NUM_THREADS",
    ):  # the second is the tokenizer's
        os.environ[variable] = str(count)


def usable_cores() -> int:
    own = _cores_of_the_process()
    return min(own, _most_cores or own)


def _cores_of_the_process() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def has_nvidia_gpu(root: Path = Path("/")) -> bool:
    """Return whether there is a card. The PCI bus shows one even if its driver is missing."""
    if any(root.glob("dev/nvidia[0-9]*")) or (root / "usr/lib/wsl/lib/libcuda.so").exists():
        return True
    for device in root.glob("sys/bus/pci/devices/*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
            if vendor == _NVIDIA and kind.startswith(_DISPLAY_CLASS):
                return True
    return False


def resident_memory() -> int:
    return psutil.Process().memory_info().rss


def return_freed_memory() -> None:
    """glibc keeps freed arrays for reuse, but TensorFlow's pool takes new memory beside them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def free_host_memory(root: Path = Path("/")) -> int:
    """What this process could still take, within the limits of its container."""
    free = psutil.virtual_memory().available
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in _CGROUPS:
                mount, *names = _CGROUPS[controllers]
                for above in (Path(group), *Path(group).parents):
                    with suppress(OSError, ValueError):  # "max" is no limit
                        free = min(free, _room(root / mount / above.relative_to("/"), *names))
    return max(0, free)


def _room(group: Path, limit: str, usage: str, *cached: str) -> int:
    """Return a cgroup's free bytes. Cached files count as free, since they are evicted first."""
    stat = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    used = int((group / usage).read_text()) - sum(int(stat.get(name, 0)) for name in cached)
    return int((group / limit).read_text()) - used


@cache
def _pci_address(card: int) -> str | None:
    """Return the address of a CUDA device. CUDA and nvidia-smi number the cards differently."""
    with suppress(subprocess.TimeoutExpired):
        child = run_script(Path(__file__).with_name("cuda_worker.py"), str(card), timeout=20)
        if child.returncode == 0:
            return child.stdout.strip()
    return None


def nvidia_smi(field: str, card: int = 0) -> str | None:
    """One fact about the card that has this number in CUDA, if its driver answers."""
    address = _pci_address(card)
    if address is None and field != "driver_version":  # which all cards share
        return None
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    command.append(f"--id={address or 0}")
    try:
        return subprocess.run(
            command, capture_output=True, text=True, timeout=20, check=True
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None


def free_gpu_memory(card: int) -> int | None:
    answer = nvidia_smi("memory.free", card) or ""
    return int(answer) << 20 if answer.isdecimal() else None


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
