"""Versions, devices and threads, and why TensorFlow sees no GPU."""

import ctypes
import os
import platform
import sys
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from tfbert import __version__
from tfbert._base import cuda, hardware
from tfbert._engine import tf
from tfbert._engine.runtime import choose_runtime
from tfbert._kernels.library import instruction_set, why_unavailable

_PACKAGES = ("tensorflow", "keras", "keras-hub", "transformers", "tokenizers", "numpy", "torch")


def inspect_machine(device: str) -> dict[str, Any]:
    """Return the facts about this machine that `tfbert doctor --json` prints."""
    gpus = tf.config.get_visible_devices("GPU")
    # Asking for a GPU that is not there is refused later, once the reason has been shown.
    runtime = choose_runtime("auto" if device == "gpu" else device, "auto", "auto")
    on_cpu = runtime.device == "CPU"
    versions = {
        "tfbert": __version__,
        "python": platform.python_version(),
        **{package: _version(package) for package in _PACKAGES},
    }
    return {
        "versions": versions,
        "cpu": hardware.cpu_name(),
        "cores": hardware.usable_cores(),
        "threads": _thread_count(),
        "free_memory_bytes": hardware.free_host_memory(),
        "gpus": [tf.config.experimental.get_device_details(gpu).get("device_name") for gpu in gpus],
        "has_nvidia_card": hardware.has_nvidia_gpu(),
        "why_no_gpu": None if gpus else why_no_gpu(),
        "mixed_cuda": cuda.mixed_libraries(),
        "device": runtime.device,
        "bfloat16": hardware.cpu_has_bfloat16() if on_cpu else runtime.precision == "bfloat16",
        "kernels": instruction_set(),
        "why_no_kernels": why_unavailable(),
        "fastest_precision": runtime.precision,
    }


def why_no_gpu() -> str:
    """Name the first thing that is missing between the card and TensorFlow, and its fix."""
    if not hardware.has_nvidia_gpu():
        return "this machine shows no NVIDIA card. In Docker, start the container with --gpus all."
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides the card. Unset it."
    if not tf.test.is_built_with_cuda():
        fix = "Use WSL2" if sys.platform == "win32" else "Install tensorflow, not tensorflow-cpu"
        return f"this TensorFlow is built without CUDA. {fix}."
    if not _loads("libcuda.so.1"):
        return (
            "NVIDIA's driver is missing, since libcuda.so.1 does not load. Install it, or in "
            "Docker start the container with --gpus all."
        )
    driver = hardware.nvidia_smi("driver_version")
    if not driver:
        return (
            "nvidia-smi gets no answer from the card. Check CUDA_VISIBLE_DEVICES, and restart the "
            "machine if its driver has just been updated."
        )
    wanted = cuda.tensorflows_cuda()
    if not (_version(f"nvidia-cudnn-cu{wanted}") or _loads("libcudnn.so.9")):
        return 'the CUDA libraries are missing. Run pip install ".[gpu]" in tfbert\'s folder.'
    return (
        f"the card, its driver ({driver}) and the libraries are there. The driver may be too old "
        f"for CUDA {wanted}; TF_CPP_MIN_LOG_LEVEL=0 shows TensorFlow's own reason."
    )


def _thread_count() -> int:
    """Return how many threads TensorFlow uses within one operation."""
    configured = tf.config.threading.get_intra_op_parallelism_threads()
    from_environment = int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0)
    return configured or from_environment or hardware.usable_cores()


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
