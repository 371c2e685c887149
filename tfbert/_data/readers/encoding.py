"""Which encoding a text file is in. chardet names it, and the whole file must then decode."""

import codecs
import re
from functools import partial
from itertools import islice

import chardet

from tfbert._base.console import warn
from tfbert._base.errors import TfbertError, clip
from tfbert._config.run_config import WESTERN
from tfbert._data.readers.file import BLOCK, File

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WESTERN = (*_UNICODE, "cp1252", "latin-1")
# Among all of its encodings, chardet takes some Windows-1252 files for rarer ones.
_USUAL = (*_WESTERN, "cp1251", "gb18030", "cp932", "cp949", "big5")
_SAMPLE_BLOCK = 1 << 10
_SAMPLE_BLOCKS = 1 << 12
# Two separate fields in some files, and one colours logs. chardet takes them for binary data.
_CONTROLS_AS_SPACES = bytes.maketrans(b"\x01\x1f\x1b", b"   ")


def find_encoding(file: File, given: str | None) -> str:
    """Return an encoding that decodes the whole file, and warn if it is a guess."""
    encoding = detect_encoding(file, given)
    if is_guess(encoding, given):
        warn(describe_guess(file, encoding))
    return encoding


def detect_encoding(file: File, given: str | None) -> str:
    """Return an encoding that decodes the whole file, or say where it fails."""
    if given is None or given == WESTERN:
        encoding = _detected(file, _WESTERN if given else _USUAL)
    elif codecs.lookup(given).name == "utf-8" and file.head(3) == codecs.BOM_UTF8:
        encoding = "utf-8-sig"
    else:
        encoding = given
    line = _first_bad_line(file, encoding)
    if line is not None:
        raise TfbertError(
            f"{file} is not valid {encoding} near line {line}. Repair that line, or name the "
            "right encoding, as in --encoding latin-1."
        )
    return encoding


def is_guess(encoding: str, given: str | None) -> bool:
    """Return whether the encoding is uncertain: almost any bytes are valid in all but Unicode's."""
    return given in (None, WESTERN) and not encoding.startswith("utf")


def describe_guess(file: File, encoding: str) -> str:
    """Name the encoding, and quote a line by which the user can judge it."""
    with file.text(encoding, newline=None) as text:
        lines = enumerate(iter(partial(text.readline, BLOCK), ""), start=1)
        non_ascii = ((number, line) for number, line in lines if not line.isascii())
        number, line = next(non_ascii, (1, ""))
    first = next((at for at, letter in enumerate(line) if not letter.isascii()), 0)
    excerpt = clip(line[max(0, first - 20) :].strip())
    return (
        f"{file} is not UTF-8, so it is read as {encoding}, a guess. Line {number:,} then has "
        f"{excerpt!r}. If that is garbled, set --encoding."
    )


def _detected(file: File, candidates: tuple[str, ...]) -> str:
    sample = _sample(file)
    encoding = chardet.detect(
        sample.translate(_CONTROLS_AS_SPACES),
        max_bytes=len(sample) + 1,
        include_encodings=candidates,
        no_match_encoding=None,
        prefer_superset=True,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise TfbertError(
            f"{file} is not plain text in a usual encoding. Save it as CSV in UTF-8, or name its "
            "encoding, as in --encoding utf-16-le."
        )
    if not encoding.startswith("utf") and (sample.isascii() or _is_damaged_utf8(sample)):
        return "utf-8"
    return codecs.lookup(encoding).name.replace("iso8859-1", "latin-1")


def _sample(file: File) -> bytes:
    """Return the blocks that are not ASCII, since a large file may have its first one anywhere."""
    with file.open() as stream:
        blocks = iter(partial(stream.read, _SAMPLE_BLOCK), b"")
        non_ascii = (block for block in blocks if not block.isascii())
        return b"".join(islice(non_ascii, _SAMPLE_BLOCKS)) or file.head()


def _is_damaged_utf8(sample: bytes) -> bool:
    """Return whether most non-ASCII letters are valid UTF-8, which other encodings would garble."""
    text = sample.decode("utf-8", "surrogateescape")
    good = re.findall("[^\x00-\x7f\udc80-\udcff]", text)
    bad = re.findall("[\udc80-\udcff]", text)
    return len(good) > len(bad)


def _first_bad_line(file: File, encoding: str) -> int | None:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    with file.open() as stream:
        try:
            while block := stream.read(BLOCK):
                line += decoder.decode(block).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            return line + block[: getattr(error, "start", 0)].count(b"\n")
    return None
