"""Ctrl-C and SIGTERM, put off until the run has saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from types import FrameType

_ECHO_SECONDS = 1.0  # wrappers such as timeout pass on a signal that we have had already


@dataclass
class Signals:
    received: int | None = None

    def as_exception(self) -> BaseException:
        """What the signal would have been without us, so that a program of several runs ends."""
        assert self.received
        is_interrupt = self.received == signal.SIGINT
        return KeyboardInterrupt() if is_interrupt else SystemExit(128 + self.received)


@contextmanager
def deferred() -> Iterator[Signals]:
    """A second Ctrl-C stops at once. Schedulers repeat SIGTERM, so a second one does not."""
    signals, first = Signals(), 0.0

    def note(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if not signals.received:
            signals.received, first = number, monotonic()
        elif number == signal.SIGINT and monotonic() - first > _ECHO_SECONDS:
            raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM)
    is_main = threading.current_thread() is threading.main_thread()  # no other may set handlers
    before = {number: signal.signal(number, note) for number in numbers if is_main}
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
