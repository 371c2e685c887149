"""Convert typed values to and from JSON's own types, for files and for child processes."""

import json
import math
from functools import cache
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import BeforeValidator, Field, TypeAdapter

from tfbert._base.files import to_json

T = TypeVar("T")

# A number that may be infinite or NaN. Strict JSON writes either as null, which is read as NaN.
Measured: TypeAlias = Annotated[
    float, BeforeValidator(lambda value: math.nan if value is None else value)
]
# A field whose key is left out of the JSON while its value is None.
Omitted: TypeAlias = Annotated[T | None, Field(exclude_if=lambda value: value is None)]


def to_plain(value: object, kind: Any = None) -> Any:
    """Return a value as dicts, lists, strings and numbers.

    `kind` is its type, which is needed only where that has parameters, as in `BothSides[int]`.
    """
    if kind is None:
        kind = type(value)
    return _adapter(kind).dump_python(value, by_alias=True)


def from_plain(kind: type[T], plain: Any) -> T:
    """Return a value of the type `kind`, or raise ValueError if `plain` does not fit it."""
    return _adapter(kind).validate_python(plain)  # type: ignore[arg-type]


def as_stored(plain: object) -> Any:
    """Return a value as it comes back from a JSON file, which holds no tuples and no NaN."""
    return json.loads(to_json(plain))


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
