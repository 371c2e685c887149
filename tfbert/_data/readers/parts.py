"""Which part to read, of a source that has several: a split, or a sheet."""

import re

from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._base.options import option
from tfbert._data.readers.table import SCORING, TRAINING, Reading


def split_of(name: str) -> str | None:
    """Return the split in a name: `train` for `SICK_train.txt` or `data/train-00001.parquet`."""
    words = re.findall("[a-z]+", name.casefold())
    return next((word for word in words if word in TRAINING or word in SCORING), None)


def in_split(names: list[str], reading: Reading) -> list[str]:
    """Return the names that belong to the split that is wanted."""
    for wanted in reading.splits:
        found = [name for name in names if split_of(name) == wanted]
        if found:
            return found
    return []


def choose_split(source: object, names: list[str], reading: Reading, example: str) -> str:
    """Return the one split that is wanted. `example` shows how to name a split, at its {}."""
    if len(names) == 1:
        return names[0]
    found = in_split(names, reading)
    if len(found) == 1:
        return found[0]
    suggestions = found or names or ["train"]
    raise TfbertError(
        f"{source} has the splits {listing(names)}. Give the one you mean, as in "
        f"{example.replace('{}', suggestions[0])}."
    )


def choose_sheet(source: object, names: list[str], reading: Reading, kind: str) -> str:
    """Return the one sheet, or JSON key, that is wanted. Messages call the choices `kind`."""
    if reading.sheet:
        found = [name for name in names if name.strip().casefold() == reading.sheet.casefold()]
        problem = f"no {reading.sheet!r} among its {kind}.{nearest(reading.sheet, names)}"
    else:
        found = names if len(names) == 1 else in_split(names, reading)
        problem = f"{len(names)} {kind}."
    if len(found) != 1:
        raise TfbertError(
            f"{source} has {problem} Set {option('sheet')} to one of {listing(names)}."
        )
    return found[0]
