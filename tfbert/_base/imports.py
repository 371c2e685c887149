"""Make large libraries load sooner."""

import gc
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from typing import TypeVar

T = TypeVar("T")

_process_is_ours = False
_needed: list[str] = []


def claim_the_process() -> None:
    """Say that no user's code runs here, so that shortcuts may affect the whole interpreter."""
    global _process_is_ours
    _process_is_ours = True


def process_is_ours() -> bool:
    return _process_is_ours


@contextmanager
def quick_import(leaving_out: tuple[str, ...]) -> Iterator[None]:
    """Around the import of a library that would also load the optional packages `leaving_out`.

    They are hidden only from that library, and only in the process of a `tfbert` command.
    """
    hidden = [name for name in leaving_out if _process_is_ours and name not in sys.modules]
    for name in hidden:
        sys.modules[name] = None  # type: ignore[assignment]  # importing it now fails
    # An import makes a million lasting objects, which each collection would search in vain.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        if _process_is_ours:
            gc.freeze()
        if was_collecting:
            gc.enable()


def while_importing(module: str, work: Callable[[], T]) -> T:
    """Return the result of `work`, which runs on another thread while `module` loads."""
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work)
        import_module(module)
        return result.result()


def will_need(module: str) -> None:
    """Say that a command will import `module`, so that a long wait can be used for that."""
    if _process_is_ours:
        _needed.append(module)


def using_the_wait(wait: Callable[[], T]) -> T:
    """Return the result of `wait`, which must print nothing, and import what will be needed."""
    return while_importing(_needed.pop(), wait) if _needed else wait()
