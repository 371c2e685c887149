"""XLA's compiled CPU programs, kept on disk for the next run."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from tfbert._cache import cache_root
from tfbert._hardware import cpu_features, cpu_name

_MOST_BYTES = 1 << 30


def keep_compiled_programs() -> None:
    """Call this before TensorFlow loads. The user's own choice of a folder stands."""
    flags, root = os.environ.get("TF_XLA_FLAGS", ""), cache_root().absolute() / "xla"
    if "tf_xla_persistent_cache" in flags or '"' in str(root):
        return
    with suppress(OSError):  # without a cache, it compiles again and says so
        folder = root / _machine()
        folder.mkdir(parents=True, exist_ok=True)
        _trim(root)
        if os.access(folder, os.W_OK):
            os.environ["TF_XLA_FLAGS"] = (
                f'{flags} --tf_xla_persistent_cache_directory="{folder}" '
                "--tf_xla_persistent_cache_device_types=CPU"
            )


def forget_compiled_programs() -> bool:
    """Return whether there were any."""
    files = list((cache_root() / "xla" / _machine()).glob("*"))
    for file in files:
        file.unlink(missing_ok=True)
    return bool(files)


def _machine() -> str:
    """A program is machine code, and XLA's own key does not cover what it was made for."""
    from importlib.metadata import version

    facts = cpu_name(), cpu_features(), version("tensorflow"), os.environ.get("XLA_FLAGS")
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _trim(root: Path) -> None:
    total = 0
    for _, size, file in sorted(
        ((f.stat().st_mtime, f.stat().st_size, f) for f in root.glob("*/*")), reverse=True
    ):
        if (total := total + size) > _MOST_BYTES:
            file.unlink()
