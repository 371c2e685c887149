"""A message names an option as its reader would give it: as a flag, or as a keyword in Python."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

_as_keywords: ContextVar[bool | None] = ContextVar("as_keywords", default=None)


def option(name: str, *values: object) -> str:
    """Return `--max-length 64` or `max_length=64`. A switch's value is True."""
    if not _as_keywords.get():
        words = [str(value) for value in values if value is not True]
        return shlex.join([f"--{name.replace('_', '-')}", *words])
    if not values:
        return f"`{name}`"
    return f"{name}={values[0] if len(values) == 1 else list(values)!r}"


@contextmanager
def naming_options(*, as_keywords: bool) -> Iterator[None]:
    """Choose flags or keywords for a block or a decorated function. The outermost choice wins."""
    outer = _as_keywords.get()
    token = _as_keywords.set(as_keywords if outer is None else outer)
    try:
        yield
    finally:
        _as_keywords.reset(token)


naming_keywords = partial(naming_options, as_keywords=True)
