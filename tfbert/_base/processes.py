"""Start child Python processes.

Work goes to a child when its library is slow to import, may crash, or must not share a process
with TensorFlow. Every child runs with `-P`, so that no file in the working folder or beside a
script can shadow a library.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from tfbert._base.errors import TfbertError


def torch_python() -> str:
    """Return the interpreter that runs PyTorch, whose CUDA libraries may clash with ours."""
    other = os.environ.get("TFBERT_TORCH_PYTHON")
    if other and not shutil.which(other):
        raise TfbertError(f"TFBERT_TORCH_PYTHON is {other!r}, which is no program. Correct it.")
    return other or sys.executable


def has_torch() -> bool:
    return torch_python() != sys.executable or find_spec("torch") is not None


def run_script(
    script: Path,
    *arguments: str | Path,
    stdin: str | None = None,
    environment: Mapping[str, str] | None = None,
    timeout: float | None = None,
    python: str = sys.executable,
) -> subprocess.CompletedProcess[str]:
    """Run a script to its end, and return its exit status and what it printed.

    `environment` is added to this process's. Raises `subprocess.TimeoutExpired` after `timeout`
    seconds; a script that fails raises nothing.
    """
    return subprocess.run(
        [python, "-P", script, *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, **(environment or {})},
        timeout=timeout,
    )


def start_module(
    module: str,
    *arguments: str | Path,
    stdout: IO[Any] | int = subprocess.PIPE,
    stderr: IO[Any] | int | None,
    environment: Mapping[str, str] | None = None,
    python: str = sys.executable,
) -> subprocess.Popen[str]:
    """Start a module of tfbert as `python -m` does, with a text pipe to its standard input.

    Its standard output is a text pipe too, unless a file is given. `environment` is added to this
    process's. The caller waits for the child, or ends it.
    """
    return subprocess.Popen(
        [python, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        text=True,
        env={**os.environ, **_path_to_checkout(), **(environment or {})},
    )


def _path_to_checkout() -> dict[str, str]:
    """Return the variables that let a child import this copy of tfbert, if it is a checkout."""
    root = Path(__file__).parents[2]
    if not (root / "pyproject.toml").exists():
        return {}
    paths = [os.environ.get("PYTHONPATH"), str(root)]
    return {"PYTHONPATH": os.pathsep.join(path for path in paths if path)}
