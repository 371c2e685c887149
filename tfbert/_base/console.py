"""Results on standard output; progress and warnings on standard error.

Users' text is never read as markup or escapes.
"""

import logging
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import partial
from html import escape
from typing import IO, Any, TextIO, cast

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from tfbert._base.errors import TfbertError, is_disk_full
from tfbert._base.imports import process_is_ours

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS_BETWEEN_PLAIN_LINES = 15
_SECONDS_BETWEEN_NOTEBOOK_UPDATES = 0.3

Tell = Callable[[str, str], None]  # takes a topic and a line, as `say` does


class _Log:
    """Standard error. A log that cannot be written is no reason to stop the work."""

    def __init__(self) -> None:
        self.last_write = time.perf_counter()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @property
    def _stream(self) -> TextIO:
        # While a bar shows, rich replaces sys.stderr with a proxy that writes to this console.
        return getattr(sys.stderr, "rich_proxied_file", sys.stderr)

    def write(self, text: str) -> None:
        self.last_write = time.perf_counter()
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            if not is_disk_full(error):  # a closed pipe or terminal never comes back
                discard(self._stream)

    def flush(self) -> None:
        """Every write is flushed already."""


class _Bars:
    """The live display. Nested waits and other threads each have a row in it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._display: Progress | None = None

    @contextmanager
    def row(self, topic: str, total: int | None, detail: str) -> Iterator[Callable[..., None]]:
        with self._lock:
            if self._display is None:
                self._display = _new_display()
                self._display.start()
            display = self._display
            task = display.add_task(topic, total=total, detail=printable(detail))
        try:
            yield partial(display.update, task)
        finally:
            with self._lock:
                display.remove_task(task)
                if not display.tasks:
                    display.stop()
                    self._display = None


_caveats: ContextVar[list[str] | None] = ContextVar("caveats", default=None)
_log = _Log()
_bars = _Bars()
_console = Console(
    file=cast(IO[str], _log),
    markup=False,
    emoji=False,
    highlight=False,
    soft_wrap=True,
    force_jupyter=False,
)


class _Handler(logging.Handler):
    """Prints tfbert's lines, unless the program's own logging prints them too."""

    def emit(self, record: logging.LogRecord) -> None:
        streams = [getattr(handler, "stream", None) for handler in logging.root.handlers]
        if process_is_ours():
            _logger.propagate = False
        elif _logger.propagate and (sys.stderr in streams or sys.stdout in streams):
            return
        style = "yellow" if record.levelno >= logging.WARNING else ""
        _console.print(record.getMessage(), style=style)


_logger = logging.getLogger("tfbert")
_logger.addHandler(_Handler())
if _logger.level == logging.NOTSET:
    _logger.setLevel(logging.INFO)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say(topic: str, text: str, level: int = logging.INFO) -> None:
    _logger.log(level, "%s", printable(f"{topic:<10} {text}"))


def say_routinely(topic: str, text: str) -> None:
    """Say what a user need not check. It shows with --verbose, or at logging's DEBUG level."""
    say(topic, text, logging.DEBUG)


def show_routine_lines() -> None:
    _logger.setLevel(logging.DEBUG)


def warn(text: str) -> None:
    say("Warning", text, logging.WARNING)


def caveat(text: str) -> None:
    """Warn of something that qualifies a score, which is then stored beside the score too."""
    recorded = _caveats.get()
    if recorded is None:
        warn(text)
    elif text not in recorded:
        warn(text)
        recorded.append(text)


@contextmanager
def noting_caveats() -> Iterator[None]:
    token = _caveats.set([])
    try:
        yield
    finally:
        _caveats.reset(token)


def caveats() -> list[str]:
    return list(_caveats.get() or ())


@contextmanager
def keeping_log_level() -> Iterator[None]:
    level = _logger.level
    try:
        yield
    finally:
        _logger.setLevel(level)


@contextmanager
def silenced() -> Iterator[None]:
    with keeping_log_level():
        _logger.setLevel(logging.CRITICAL)
        yield


def fail(text: str) -> None:
    _log.write(printable(f"error: {text}") + "\n")


def output(text: str) -> None:
    """Print a result."""
    try:
        print(printable(text), flush=True)
    except OSError as error:
        discard(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise
        raise TfbertError(
            f"cannot write to standard output: {error.strerror}. Free some space, or send it "
            "elsewhere."
        ) from None


def discard(stream: TextIO) -> None:
    """Send a broken stream's text nowhere, or Python would fail on it again as it exits."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def _new_display() -> Progress:
    return Progress(
        TextColumn("{task.description:<10}", markup=False),
        BarColumn(bar_width=10),
        TextColumn("{task.fields[detail]}", markup=False),
        console=_console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )


def _is_in_a_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _notebook_bar(topic: str, total: int) -> Callable[[int, str], None]:
    """Return `update` for a bar that appears once the work has taken a moment."""
    display = sys.modules["IPython"].display
    handle = None
    shown_at = time.perf_counter()

    def update(done: int, detail: str) -> None:
        nonlocal handle, shown_at
        is_last = handle is not None and done == total
        if time.perf_counter() - shown_at < _SECONDS_BETWEEN_NOTEBOOK_UPDATES and not is_last:
            return
        words = escape(f"{topic} {done:,}/{total:,}  {detail}")
        bar = display.HTML(f'<progress value="{done}" max="{total}"></progress> {words}')
        if handle is None:
            handle = display.display(bar, display_id=True)
        else:
            handle.update(bar)
        shown_at = time.perf_counter()

    return update


@contextmanager
def stage(topic: str, text: str) -> Iterator[None]:
    """Show a wait of unknown length, then how long it took."""
    start = time.perf_counter()
    if _console.is_terminal and _logger.isEnabledFor(logging.INFO):
        with _bars.row(topic, None, text):
            yield
    else:
        say(topic, f"{text} ...")
        yield
    say_routinely(topic, f"{text} took {duration(time.perf_counter() - start)}")


@contextmanager
def progress(topic: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yield `update(done, detail)`: a bar on a terminal, and a line when a log has been quiet."""
    if _is_in_a_notebook() and _logger.isEnabledFor(logging.INFO):
        yield _notebook_bar(topic, total)
        return
    if _console.is_terminal and _logger.isEnabledFor(logging.INFO):
        with _bars.row(topic, total, "") as show:
            yield lambda done, detail: show(
                completed=done, detail=printable(f"{done:,}/{total:,}  {detail}")
            )
        return

    def update(done: int, detail: str) -> None:
        now = time.perf_counter()
        if now - _log.last_write >= _SECONDS_BETWEEN_PLAIN_LINES:
            _log.last_write = now  # the program's own logging may print the line in its place
            say(topic, f"{done:,}/{total:,}  {detail}")

    yield update


@contextmanager
def counter(topic: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield `advance(texts)`, and show the time left."""
    start = time.perf_counter()
    done = 0
    with progress(topic, total) as update:

        def advance(texts: int) -> None:
            nonlocal done
            if not texts:
                return
            done += texts
            left = (time.perf_counter() - start) * (total - done) / done
            update(done, f"texts  {duration(left)} left")

        yield advance
