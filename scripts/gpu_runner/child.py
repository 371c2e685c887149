"""tfbert or a baseline in a process of its own, which can fail or run out of time alone."""

import multiprocessing
from pkgutil import resolve_name
from time import monotonic
from typing import Any

from task import Task


class Failed(Exception):
    pass


class Child:
    def __init__(self, task: str, name: str) -> None:
        self.name = name
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_answer, args=(task, name, theirs))
        self._process.start()
        theirs.close()

    def ask(self, deadline: float, method: str, *arguments: Any) -> Any:
        try:
            self._pipe.send((method, arguments))
            if not self._pipe.poll(max(0.0, deadline - monotonic())):
                self.stop()
                raise Failed(f"{self.name} ran out of time in {method}")
            error, result = self._pipe.recv()
        except (EOFError, OSError):
            raise Failed(f"{self.name}'s process had ended before {method} was done") from None
        if error:
            raise Failed(f"{self.name} failed in {method}: {error}")
        return result

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


def _answer(task: str, name: str, pipe: Any) -> None:
    side_type = resolve_name("ours:JaxSide" if name == "tfbert" else "baseline:TorchSide")
    side = side_type(Task(task), name)
    while True:
        method, arguments = pipe.recv()
        try:
            pipe.send((None, getattr(side, method)(*arguments)))
        except Exception as error:  # the results record any failure
            pipe.send((f"{type(error).__name__}: {str(error)[:300]}", None))
