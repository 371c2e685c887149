"""The hub client's progress, shown in tfbert's own way, so that a log file has it too."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tqdm import tqdm

from tfbert._base.console import progress, say

_MEGABYTE = 10**6


@contextmanager
def showing_progress(subject: str) -> Iterator[type[Any]]:
    """Yield a class for the client's `tqdm_class`. Files under a megabyte show nothing."""
    with ExitStack() as stack:
        update: Callable[[int, str], None] | None = None
        most_done = 0

        class Bar(tqdm):
            def __init__(self, *arguments: Any, **options: Any) -> None:
                options.update(file=io.StringIO(), disable=False)
                super().__init__(*arguments, **options)

            def display(self, *arguments: Any, **options: Any) -> None:
                nonlocal update, most_done
                total = int(self.total or 0) // _MEGABYTE
                if total and update is None:
                    say("Download", f"{subject}, {total:,} MB")
                    update = stack.enter_context(progress("Download", total))
                # The client may count a file twice: as it arrives, and as it is written.
                most_done = max(most_done, int(self.n) // _MEGABYTE)
                if update:
                    update(most_done, "MB")

        yield Bar
