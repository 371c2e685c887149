"""Which encoding a text file is in. chardet names it, and the whole file must then decode."""

import codecs

import chardet

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._data.readers.file import BLOCK, File

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_JUDGED_BYTES = 1 << 23
_LEAST_CONFIDENCE = 0.005
_WINDOWS = tuple(f"cp{page}" for page in range(1250, 1259))
_ASIAN = ("cp874", "cp932", "gb18030", "cp949", "big5")


def find_encoding(file: File, given: str | None) -> str:
    """Return an encoding that decodes the whole file, or say where it fails."""
    encoding = given or _detected(file)
    if codecs.lookup(encoding).name == "utf-8" and file.head(3) == codecs.BOM_UTF8:
        encoding = "utf-8-sig"
    line = _first_bad_line(file, encoding)
    if line is not None:
        raise TfbertError(
            f"{file} is not valid {encoding} near line {line}. Repair that line, or name the right "
            f"encoding, as in {option('encoding')} latin-1."
        )
    return encoding


def _detected(file: File) -> str:
    found = chardet.detect(
        # To chardet, Hive's delimiter makes a file binary.
        file.head(_JUDGED_BYTES + 1).replace(b"\x01", b"\t"),
        max_bytes=_JUDGED_BYTES,
        include_encodings=(*_UNICODE, *_WINDOWS, *_ASIAN, "ascii", "latin-1"),
        no_match_encoding=None,
        compat_names=False,
    )
    # Damaged UTF-8 fits no encoding, and is refused at its line.
    if found["encoding"] in (None, "ascii") or found["confidence"] < _LEAST_CONFIDENCE:
        return "utf-8"
    return str(found["encoding"])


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
