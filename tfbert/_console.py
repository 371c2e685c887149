"""Progress and warnings, on standard error. Users' text is never read as markup or escapes."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS_BETWEEN_PLAIN_LINES = 15

_bars: list[Progress] = []  # the one that is showing, if any
_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say(topic: str, text: str, style: str = "") -> None:
    _console.print(printable(f"{topic:<10} {text}"), style=style)


def warn(text: str) -> None:
    say("Warning", text, style="yellow")


def fail(text: str) -> None:
    print(printable(f"error: {text}"), file=sys.stderr)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


@contextmanager
def _row(topic: str, total: int | None, detail: str) -> Iterator[Callable[..., None]]:
    """A line of the live display, which nested waits share."""
    with ExitStack() as stack:
        if not _bars:
            _bars.append(stack.enter_context(_bar()))
            stack.callback(_bars.clear)
        task = _bars[0].add_task(topic, total=total, detail=printable(detail))
        stack.callback(_bars[0].remove_task, task)
        yield partial(_bars[0].update, task)


def _bar() -> Progress:
    return Progress(
        TextColumn("{task.description:<10}", markup=False),
        BarColumn(bar_width=10),
        TextColumn("{task.fields[detail]}", markup=False),
        console=_console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )


@contextmanager
def stage(topic: str, text: str) -> Iterator[None]:
    """Show a wait of unknown length, then how long it took."""
    start = time.perf_counter()
    if _console.is_terminal:
        with _row(topic, None, text):
            yield
    else:
        say(topic, f"{text} ...")
        yield
    say(topic, f"{text} took {duration(time.perf_counter() - start)}")


@contextmanager
def progress(topic: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yield `update(done, detail)`: a bar on a terminal, and a line now and then in a log."""
    if _console.is_terminal:
        with _row(topic, total, "") as show:
            yield lambda done, detail: show(
                completed=done, detail=printable(f"{done:,}/{total:,}  {detail}")
            )
        return
    last = time.perf_counter()

    def update(done: int, detail: str) -> None:
        nonlocal last
        if time.perf_counter() - last >= _SECONDS_BETWEEN_PLAIN_LINES:
            last = time.perf_counter()
            say(topic, f"{done:,}/{total:,}  {detail}")

    yield update


@contextmanager
def counter(topic: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield `advance(texts)`, and show the time left."""
    start, done = time.perf_counter(), 0
    with progress(topic, total) as update:

        def advance(texts: int) -> None:
            nonlocal done
            done += texts
            left = (time.perf_counter() - start) * (total - done) / done
            update(done, f"texts  {duration(left)} left")

        yield advance
