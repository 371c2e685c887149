"""Names that are URLs. This loads no library, so that any path can be checked at once."""

import os
import re
from urllib.parse import unquote, urlsplit

from tfbert._base.errors import TfbertError, listing

STORES = ("s3", "gs", "hf")
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")


def store_url(name: object) -> str | None:
    """Return the URL, if `name` is that of an object store. One with a secret is never quoted."""
    scheme = _SCHEME.match(name) if isinstance(name, str) else None
    if not scheme or scheme[1] == "file":
        return None
    if scheme[1] not in STORES:
        known = listing(f"{store}://" for store in (*STORES, "file"))
        raise TfbertError(f"tfbert cannot open {scheme[0]}. Download it, or give one of {known}.")
    url = scheme.string
    # A secret may hold a slash, so its start can look like a bucket with a port.
    if re.match(r"[^/]*[@:]", url[scheme.end() :]) or re.search(r"\?.*=", url):
        raise TfbertError(
            f"a {scheme[0]} URL has credentials or options in it, which a run would record. Remove "
            "them, and set them in the store's usual variables or files."
        )
    return url.rstrip("/")


def without_file_scheme(name: str | os.PathLike[str]) -> str:
    text = os.fspath(name)
    return unquote(urlsplit(text).path) if text.startswith("file://") else text
