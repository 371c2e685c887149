"""XLA's compiled programs, kept on disk for the next run."""

import atexit
import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from tfbert._base.cache import (
    cache_root,
    file_checksum,
    make_private,
    temporary_root,
    warn_of_no_cache,
)
from tfbert._base.files import sync, write_text
from tfbert._base.hardware import cpu_features, cpu_name, has_nvidia_gpu, nvidia_smi

_MOST_BYTES = 1 << 30
_LEAST_FREE_BYTES = 1 << 27
_LINK = "compiled-programs"


def keep_compiled_programs() -> None:
    """Point XLA at our cache, unless the user has chosen one. Call it before TensorFlow loads."""
    flags = os.environ.get("TF_XLA_FLAGS", "")
    # A parent tfbert process may have set the flag, to a link that is deleted when it exits.
    if f'{_LINK}" ' in flags:
        flags = flags.rpartition(" --tf_xla_persistent_cache_directory=")[0]
    if "tf_xla_persistent_cache" in flags:
        return
    root = cache_root().absolute() / "xla"
    folder = root / _machine()
    with suppress(OSError):
        make_private(cache_root())
        folder.mkdir(exist_ok=True)
        _trim(root)
    _check_programs(folder)
    atexit.register(_check_programs, folder)
    can_write = os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > _LEAST_FREE_BYTES
    if not can_write:
        warn_of_no_cache(cache_root(), "TFBERT_CACHE")
    with suppress(OSError):  # without a cache, it compiles again and says so
        # TensorFlow reads its flags once, but a link can be changed when the cache fills up.
        link = temporary_root() / _LINK
        link.symlink_to(folder)
        if os.access(link, os.R_OK) and '"' not in str(link):
            # XLA drops the backslashes of a quoted path.
            os.environ["TF_XLA_FLAGS"] = (
                f'{flags} --tf_xla_persistent_cache_directory="{link.as_posix()}" '
                f"--tf_xla_persistent_cache_read_only={str(not can_write).lower()} "
                "--tf_xla_persistent_cache_device_types=CPU,GPU"
            )


def is_cache_failure(error: Exception) -> bool:
    """Return whether an error is about writing a program. A full disk has no type of its own."""
    return f"/{_LINK}/" in str(error).replace(os.sep, "/")


def leave_the_cache() -> bool:
    """Send compiled programs to a temporary folder. Return False if they went there already."""
    link = temporary_root() / _LINK
    if not link.is_symlink():
        return False
    link.unlink()  # TensorFlow makes a folder in its place
    warn_of_no_cache(cache_root(), "TFBERT_CACHE")
    return True


def forget_compiled_programs() -> bool:
    """Delete this machine's cached programs, and return whether there were any."""
    files = list((cache_root() / "xla" / _machine()).glob("*"))
    for file in files:
        file.unlink(missing_ok=True)
    return bool(files)


def _check_programs(folder: Path) -> None:
    """Give new programs a checksum, and remove those that no longer match theirs.

    TensorFlow cannot recover from reading a damaged one, so this has to come first.
    """
    for program in folder.glob("*.pb"):
        record = program.with_suffix(".checksum")
        with suppress(OSError):  # the cache is read-only, or another run is at the same file
            stored = record.read_text(errors="replace").split() if record.exists() else None
            changed_at = str(program.stat().st_ctime_ns)
            if stored and stored[-1] == changed_at:  # reading them all would slow every start
                continue
            checksum = file_checksum(program)
            if stored is None or stored[:1] == [checksum]:
                sync(program)
                write_text(record, f"{checksum} {changed_at}")
            else:
                program.unlink()
                record.unlink()


def _machine() -> str:
    """Return a hash of the hardware and software, which XLA's own cache key leaves out."""
    from importlib.metadata import version

    card = nvidia_smi("name,driver_version") if has_nvidia_gpu() else None
    facts = cpu_name(), cpu_features(), card, version("tensorflow"), os.environ.get("XLA_FLAGS")
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _trim(root: Path) -> None:
    total = 0
    for _, size, file in sorted(
        ((f.stat().st_mtime, f.stat().st_size, f) for f in root.glob("*/*")), reverse=True
    ):
        total += size
        if total > _MOST_BYTES:
            file.unlink()
