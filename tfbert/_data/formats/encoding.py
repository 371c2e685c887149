"""Which encoding a text file is in."""

import codecs
import io
import re

from tfbert._config import WESTERN
from tfbert._data.formats.file import BLOCK, File
from tfbert._errors import TfbertError

_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def find_encoding(file: File, given: str | None) -> str:
    """Return an encoding that decodes the whole file, or say where it fails."""
    given = None if given == WESTERN else given
    head = file.head(4096)
    marked = next((name for mark, name in _MARKS if head.startswith(mark)), None)
    if given and not (marked and marked.startswith(codecs.lookup(given).name)):
        marked = given
    if not marked and b"\0" in head:
        marked = _with_zero_bytes(file, head)
    line = _first_bad_line(file, marked or "utf-8")
    if line is None:
        return marked or "utf-8"
    if marked or _mostly_utf8(file):
        raise TfbertError(
            f"{file} is not valid {marked or 'UTF-8'} near line {line}. Mend that line, or name "
            "the right encoding, as in --encoding latin-1."
        )
    return "cp1252" if _first_bad_line(file, "cp1252") is None else "latin-1"


def _with_zero_bytes(file: File, head: bytes) -> str:
    """In UTF-16, every second byte of Latin text is zero. Some exports leave a few in UTF-8."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) / 4, 20 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    if even + odd < len(head) / 20 and _first_bad_line(file, "utf-8") is None:
        return "utf-8"
    raise TfbertError(
        f"{file} holds zero bytes, so it is not plain text. Save it as CSV in UTF-8, "
        "or name its encoding, as in --encoding utf-16-le."
    )


def _first_bad_line(file: File, encoding: str) -> int | None:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    with file.open() as stream:
        try:
            while block := stream.read(BLOCK):
                line += decoder.decode(block).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            return line + block[: getattr(error, "start", 0)].count(b"\n")
    return None


def _mostly_utf8(file: File) -> bool:
    """Read as Windows-1252, a UTF-8 file with a few bad bytes would garble its good letters."""
    good = bad = 0
    with io.TextIOWrapper(file.open(), "utf-8", "surrogateescape") as text:
        while block := text.read(BLOCK):
            good += len(re.findall("[^\x00-\x7f\udc80-\udcff]", block))
            bad += len(re.findall("[\udc80-\udcff]", block))
    return good > bad
