"""Builds the kernels' library. setup.py runs this file alone, so it imports nothing of ours."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).with_name("native")
# Zig's compiler comes from pip, and can link against an older C library than the system's.
ZIG = (sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-linux-gnu.2.28", "-O3")
_FLAGS = (
    *("-std=c++20", "-fPIC", "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti"),
    *("-fno-math-errno", "-mavx2", "-mfma"),
)
# Only these files may hold instructions that not every processor with AVX2 has.
_MORE_FLAGS = {
    "avx_vnni": ("-mavxvnni",),
    "avx512_vnni": ("-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512vnni"),
}


def flags_for(source: Path) -> tuple[str, ...]:
    return (*_FLAGS, *_MORE_FLAGS.get(source.stem, ()))


def build(library: Path, compiler: Sequence[str] = ZIG) -> None:
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:

        def compiled(source: Path) -> Path:
            target = Path(folder, f"{source.stem}.o")
            subprocess.run([*compiler, *flags_for(source), "-c", source, "-o", target], check=True)
            return target

        objects = list(pool.map(compiled, sorted(SOURCES.glob("*.cc"))))
        subprocess.run([*compiler, "-shared", *objects, "-o", library], check=True)
