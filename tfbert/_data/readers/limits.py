"""How much a data file may hold. Each limit lies above real use; docs/data.md lists them."""

from tfbert._base.errors import TfbertError

CELL = 1 << 26  # bytes in a cell, a line or a JSON record
COLUMNS = 10_000
LABELS = 100_000
LABEL_CELLS = 1 << 32  # rows times labels, in a multi-label task
NESTING = 32
_ANY_EXPANSION = 1 << 29
_EXPANSION = 200


def large_cell(source: object) -> TfbertError:
    return TfbertError(
        f"{source} has a cell or a line of over {CELL >> 20} MiB. Split that text, or check that "
        "this is the right file."
    )


def too_deep(source: object) -> TfbertError:
    return TfbertError(f"{source} is nested over {NESTING} levels deep. Flatten its records.")


def check_columns(source: object, count: int) -> None:
    if count > COLUMNS:
        raise TfbertError(
            f"{source} has over {COLUMNS:,} columns. Keep only the text and the labels; many "
            "labels fit in one column of lists."
        )


def check_expansion(source: object, packed: int, unpacked: int) -> None:
    if unpacked > max(_ANY_EXPANSION, _EXPANSION * packed):
        raise TfbertError(
            f"{source} expands to over {_EXPANSION} times its size, and over "
            f"{_ANY_EXPANSION >> 20} MiB. If it is real data, save it uncompressed."
        )
