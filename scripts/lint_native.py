"""Check the format of the kernels' C++ source, and lint each file once."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tfbert._kernels import compiler


def tidy(source: Path) -> int:
    instruction_set = source.stem if source.stem in compiler.INSTRUCTION_SETS else "avx2"
    flags = ["--target=x86_64-linux-gnu", *compiler.flags_for(instruction_set), "-Wall"]
    done = subprocess.run(
        ["clang-tidy", "--quiet", str(source), "--", *flags], capture_output=True, text=True
    )
    print(done.stdout, end="")
    return done.returncode


def main() -> int:
    files = sorted(compiler.SOURCES.iterdir())
    formatted = subprocess.run(["clang-format", "--dry-run", "--Werror", *files])
    with ThreadPoolExecutor() as pool:
        return max(formatted.returncode, *pool.map(tidy, compiler.SOURCES.glob("*.cc")))


if __name__ == "__main__":
    sys.exit(main())
