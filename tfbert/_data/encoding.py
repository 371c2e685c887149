"""Which encoding a text file is in."""

import codecs
import re
from pathlib import Path

from tfbert._errors import TfbertError

_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BINARY = {b"PK\x03\x04": "a zip or xlsx file", b"\x1f\x8b": "a gzip file"}
_BLOCK = 1 << 20


def find_encoding(path: Path, given: str | None) -> str:
    """Return an encoding that decodes the whole file, or say where it fails."""
    with path.open("rb") as file:
        head = file.read(_BLOCK)
    for mark, kind in _BINARY.items():
        if head.startswith(mark):
            raise TfbertError(f"{path} is {kind}. Unpack it, or save it as CSV.")
    marked = next((name for mark, name in _MARKS if head.startswith(mark)), None)
    if given and not (marked and marked.startswith(codecs.lookup(given).name)):
        marked = given
    if not marked and b"\0" in head[:4096]:
        raise TfbertError(
            f"{path} holds zero bytes, so it is not plain text. Save it as CSV in UTF-8, "
            "or name its encoding, as in --encoding utf-16-le."
        )
    line = _first_bad_line(path, marked or "utf-8")
    if line is None:
        return marked or "utf-8"
    if marked or _mostly_utf8(path):
        raise TfbertError(
            f"{path} is not valid {marked or 'UTF-8'} near line {line}. Mend that line, or name "
            "the right encoding, as in --encoding latin-1."
        )
    return "cp1252" if _first_bad_line(path, "cp1252") is None else "latin-1"


def _first_bad_line(path: Path, encoding: str) -> int | None:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    with path.open("rb") as file:
        try:
            while block := file.read(_BLOCK):
                line += decoder.decode(block).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            return line + block[: getattr(error, "start", 0)].count(b"\n")
    return None


def _mostly_utf8(path: Path) -> bool:
    """Read as Windows-1252, a UTF-8 file with a few bad bytes would garble its good letters."""
    good = bad = 0
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        while block := file.read(_BLOCK):
            good += len(re.findall("[^\x00-\x7f\udc80-\udcff]", block))
            bad += len(re.findall("[\udc80-\udcff]", block))
    return good > bad
