"""Builds the kernels' libraries. setup.py runs this file alone, so it imports nothing of ours."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).with_name("native")
# Zig's compiler comes from pip, and can link against an older C library than the system's.
ZIG = (sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-linux-gnu.2.28", "-O3", "-s")
_FLAGS = (
    *("-std=c++20", "-fPIC", "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti"),
    *("-fno-math-errno", "-Wno-psabi", "-mavx2", "-mfma"),
)
_AVX512 = ("-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vnni")
# Each has a file of its own among the sources, and shares all the others.
INSTRUCTION_SETS = {
    "avx2": (),
    "avx_vnni": ("-mavxvnni",),
    "avx512_vnni": _AVX512,
    "avx512_zen": _AVX512,
}


def flags_for(instruction_set: str) -> tuple[str, ...]:
    return (*_FLAGS, *INSTRUCTION_SETS[instruction_set])


def sources_for(instruction_set: str) -> list[Path]:
    others = INSTRUCTION_SETS.keys() - {instruction_set}
    return sorted(source for source in SOURCES.glob("*.cc") if source.stem not in others)


def build(instruction_set: str, library: Path, compiler: Sequence[str] = ZIG) -> None:
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:

        def compiled(source: Path) -> Path:
            target = Path(folder, f"{source.stem}.o")
            command = [*compiler, *flags_for(instruction_set), "-c", str(source), "-o", str(target)]
            subprocess.run(command, check=True)
            return target

        objects = list(pool.map(compiled, sources_for(instruction_set)))
        subprocess.run([*compiler, "-shared", *objects, "-o", library], check=True)
