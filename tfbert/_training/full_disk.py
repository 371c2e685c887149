"""Writes that a run cannot do without. They wait for space, so that no training is lost."""

from collections.abc import Callable
from pathlib import Path
from time import sleep

from tfbert._base.console import say, warn
from tfbert._base.errors import is_disk_full
from tfbert._base.signals import Signals

_SECONDS_BETWEEN_TRIES = 2.0


def write_when_there_is_space(write: Callable[[], None], folder: Path, signals: Signals) -> None:
    """Repeat `write` until the disk has room for it. A stop signal gives up."""
    has_waited = False
    while True:
        try:
            write()
            break
        except OSError as error:
            if not is_disk_full(error) or signals.received:
                raise
            if not has_waited:
                warn(
                    f"cannot write in {folder}: {error.strerror}. Free some space, and the run "
                    "will continue by itself. Ctrl-C gives up what has not been saved."
                )
        has_waited = True
        sleep(_SECONDS_BETWEEN_TRIES)
    if has_waited:
        say("Saving", "there is space again")
