"""NVIDIA's libraries, as pip has installed them. No framework."""

import re
from importlib.metadata import distributions, requires

from tfbert._base.errors import listing

_PACKAGE = re.compile(r"nvidia[-_](?P<library>[\w-]+)[-_]cu(?P<cuda>\d+)")
# Their builds for different versions of CUDA install to the same paths.
_SHARING_PATHS = ("cudnn", "nccl", "nvshmem", "cusparselt")


def tensorflows_cuda() -> str | None:
    """Return the major version of CUDA that TensorFlow's extra asks for."""
    found = filter(None, map(_PACKAGE.match, requires("tensorflow") or ()))
    return next((package["cuda"] for package in found), None)


def installed_packages() -> set[str]:
    return {package.name for package in distributions()}


def mixed_libraries() -> str | None:
    """Describe builds that have overwritten each other's files, with the fix."""
    by_library: dict[str, set[str]] = {}
    for package in filter(None, map(_PACKAGE.fullmatch, installed_packages())):
        if package["library"] in _SHARING_PATHS:
            by_library.setdefault(package["library"], set()).add(package[0])
    mixed = sorted(name for names in by_library.values() if len(names) > 1 for name in names)
    if not mixed:
        return None
    return (
        f"builds for two versions of CUDA have overwritten each other: {listing(mixed)}. Install "
        'the extras ".[gpu]" and ".[parity]" in two new environments, and set TFBERT_TORCH_PYTHON '
        "to the second one's python."
    )
