"""The exceptions that users see, and helpers for their messages."""

import errno
import os
from collections.abc import Iterable
from difflib import get_close_matches


class TfbertError(Exception):
    """A mistake in the input. The message names the cause and the fix."""


class Diverged(TfbertError):
    """Training has diverged, and would do so again if resumed from any checkpoint."""


class CheckFailed(TfbertError):
    """tfbert's own result is wrong, which is not the user's mistake."""


class WorkerLost(TfbertError):
    """Another process of the run has died, which is not the user's mistake either."""


def nearest(name: str, known: Iterable[str]) -> str:
    """Return ' Did you mean ...?' for the closest known name, or '' if none is close."""
    close = get_close_matches(name, list(known), n=1, cutoff=0.6)
    return f" Did you mean {close[0]!r}?" if close else ""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items for a message, counting those past `most`."""
    names = [clip(str(item)) for item in items]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def clip(text: str, most: int = 60) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote."""
    lines = str(error).strip().splitlines()
    return clip(lines[0], 200) if lines else type(error).__name__


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def raise_write_failure(message: str) -> None:
    """Raise the OSError that a library or a child process has put into words, if there is one."""
    for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
        if os.strerror(number) in message:
            raise OSError(number, os.strerror(number)) from None
