"""One side, tfbert or a baseline, in its own process, as the parent sees it.

The parent writes a request as one line of JSON: a method's name and its arguments. The child
answers with any number of lines that hold "progress", then one that holds "result" or "error".
"""

import json
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import NoneType
from typing import Any, Self, TypeVar

import psutil

from tfbert._base.errors import clip
from tfbert._base.processes import start_module, torch_python
from tfbert.parity._baselines import BASELINES
from tfbert.parity._json import from_plain, to_plain

T = TypeVar("T")
OnProgress = Callable[[int], None]  # is given the number of steps that are done


class SideError(Exception):
    """A side raised an error, or its process ended."""

    def __init__(self, name: str, reason: str, is_user_error: bool = False) -> None:
        super().__init__(f"{name} failed: {reason}")
        self.name = name
        self.reason = reason
        self.is_user_error = is_user_error  # the child raised a TfbertError


class SideProcess:
    def __init__(self, name: str, spec: Path, log: Path, environment: Mapping[str, str]) -> None:
        self.name = name
        self._log = log
        needs_torch = name in BASELINES and BASELINES[name].framework != "keras"
        log.parent.mkdir(exist_ok=True)
        with log.open("a") as log_file:
            self._process = start_module(
                "tfbert.parity._sides",
                name,
                spec,
                stderr=log_file,
                environment=environment,
                python=torch_python() if needs_torch else sys.executable,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(
        self, method: str, kind: type[T], on_progress: OnProgress | None = None, **arguments: object
    ) -> T:
        """Call a method of the side, and return its result, whose type is `kind`."""
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `_receive` says why the process ended
            print(json.dumps([method, to_plain(arguments)]), file=self._process.stdin, flush=True)
        return from_plain(kind, self._receive(on_progress))

    def tell(self, method: str, on_progress: OnProgress | None = None, **arguments: object) -> None:
        """Call a method of the side that has no result, and wait until it returns."""
        self.ask(method, NoneType, on_progress, **arguments)

    def stop(self) -> None:
        if self._process.returncode is not None:
            return
        with suppress(psutil.Error):  # torch.compile keeps compilers running
            for child in psutil.Process(self._process.pid).children(recursive=True):
                child.kill()
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)  # closes the pipes and waits

    def _receive(self, on_progress: OnProgress | None) -> Any:
        assert self._process.stdout
        for line in self._process.stdout:
            if not line.startswith("{"):
                continue  # printed while Python started
            reply = json.loads(line)
            if "error" in reply:
                raise SideError(self.name, reply["error"], reply["is_user_error"])
            if "result" in reply:
                return reply["result"]
            if on_progress:
                on_progress(reply["progress"])
        raise SideError(self.name, self._why_it_ended())

    def _why_it_ended(self) -> str:
        status = self._process.wait()
        if status == -signal.SIGKILL:
            return "it was killed, most likely because memory ran out"
        log = self._log.read_text(errors="replace").strip()
        last_line = log.rpartition("\n")[2]
        return f"its process ended with status {status} ({clip(last_line, 200)})"
