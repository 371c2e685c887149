"""The signals that ask a process to stop: Ctrl-C, SIGTERM, and SIGHUP from a lost terminal."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ECHO_SECONDS = 1.0  # wrappers such as timeout pass on a signal that we have had already


@dataclass
class Signals:
    received: int | None = None

    def as_exception(self) -> BaseException:
        """Return an exception that ends the whole program, as the unhandled signal would have."""
        assert self.received
        is_interrupt = self.received == signal.SIGINT
        return KeyboardInterrupt() if is_interrupt else SystemExit(128 + self.received)


@contextmanager
def deferred() -> Iterator[Signals]:
    """Put signals off until the run has saved.

    A second Ctrl-C stops at once. Schedulers repeat SIGTERM, so a second one does not.
    """
    signals = Signals()
    received_at = 0.0

    def record(number: int, frame: FrameType | None) -> None:
        nonlocal received_at
        if not signals.received:
            signals.received = number
            received_at = monotonic()
        elif number == signal.SIGINT and monotonic() - received_at > _ECHO_SECONDS:
            raise KeyboardInterrupt

    with _handled(STOP_SIGNALS, record):
        yield signals


@contextmanager
def as_exceptions() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind the stack as Ctrl-C does, which removes half-written files."""

    def stop(number: int, frame: FrameType | None) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends a clean-up that hangs
        raise Signals(number).as_exception()

    fatal = [number for number in STOP_SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    with _handled(fatal, stop):
        yield


@contextmanager
def _handled(
    numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    before = {}
    if threading.current_thread() is threading.main_thread():  # no other may set handlers
        for number in numbers:
            is_nohup = number == signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN
            if not is_nohup:
                before[number] = signal.signal(number, handler)
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)
