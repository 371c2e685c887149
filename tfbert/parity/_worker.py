"""A contender in its own process, as the parent sees it."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

import tfbert
from tfbert._base.errors import clip

_THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)


class Failed(Exception):
    def __init__(self, name: str, reason: str, is_mistake: bool = False) -> None:
        super().__init__(f"{name} failed: {reason}")
        self.name, self.reason, self.is_mistake = name, reason, is_mistake


class Worker:
    def __init__(self, name: str, spec: Path, log: Path, threads: int, **environment: str) -> None:
        self.name, self._log = name, log
        environment |= dict.fromkeys(_THREAD_SETTINGS, str(threads))
        home = Path(tfbert.__file__).parents[1]
        if (home / "pyproject.toml").exists():  # a checkout, which may not be the installed one
            paths = filter(None, (os.environ.get("PYTHONPATH"), str(home)))
            environment["PYTHONPATH"] = os.pathsep.join(paths)
        log.parent.mkdir(exist_ok=True)
        with log.open("a") as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tfbert.parity._contenders", name, str(spec)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                env=os.environ | environment,
            )

    def ask(
        self, method: str, on_progress: Callable[[int], None] | None = None, **arguments: Any
    ) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps([method, arguments]), file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            if not line.startswith("{"):
                continue  # printed while Python started
            reply = json.loads(line)
            if "error" in reply:
                raise Failed(self.name, reply["error"], reply["is_mistake"])
            if "result" in reply:
                return reply["result"]
            if on_progress:
                on_progress(reply["progress"])
        status = self._process.wait()
        if status == -9:
            raise Failed(self.name, "it was killed, most likely because memory ran out")
        last = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise Failed(self.name, f"its process ended with status {status} ({clip(last, 200)})")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        if self._process.returncode is not None:
            return
        with suppress(psutil.Error):  # torch.compile keeps compilers running
            for child in psutil.Process(self._process.pid).children(recursive=True):
                child.kill()
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)
