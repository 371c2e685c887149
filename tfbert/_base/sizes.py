"""Amounts of memory, as people write them."""

import re

_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?)(b?)|b?)", re.IGNORECASE)
_LEAST_BARE_BYTES = 10**6  # a smaller number has surely lost its unit


def parse_size(text: str) -> int | None:
    """7GiB, 7Gi and 7G count in 1024s, and 7GB in 1000s."""
    found = _SIZE.fullmatch(text.strip())
    if not found:
        return None
    number, prefix, binary, byte = found.groups()
    if not prefix:
        return int(float(number)) if float(number) >= _LEAST_BARE_BYTES else None
    base = 1000 if byte and not binary else 1024
    return int(float(number) * base ** ("kmgt".index(prefix.lower()) + 1))


def show_size(size: float) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"
