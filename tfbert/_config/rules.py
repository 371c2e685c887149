"""What a setting means and which values it takes."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tfbert._base.errors import TfbertError, listing
from tfbert._base.sizes import parse_size

# YAML reads a bare on, off, yes or no as a boolean.
_WORDS_FOR_BOOLEANS = {True: ("on", "yes"), False: ("off", "no")}


@dataclass(frozen=True)
class Rule:
    """A setting's help text, and the values that it takes."""

    help: str
    kind: Literal["text", "whole", "number", "switch", "list", "choice", "size"]
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    least: float = 0
    below: float = math.inf
    may_be_empty: bool = False  # for text
    takes_mapping: bool = False  # for a list: {a: 1} stands for ["a=1"]

    def check(self, name: str, value: Any) -> Any:
        """Return the value in its proper type. Flags arrive as text, and so does YAML's `2e-5`."""
        match self.kind:
            case "whole" | "number":
                return self._number(name, value)
            case "list":
                return self._list(name, value)
            case "choice":
                return self._choice(name, value)
            case "text":
                return self._text(name, value)
            case "switch":
                if not isinstance(value, bool):
                    raise _wrong_value(name, value, "true or false")
                return value
            case "size":
                if not parse_size(str(value)):
                    raise _wrong_value(name, value, "a size with its unit, such as 7GiB or 800MB")
                return str(value)

    def _number(self, name: str, value: Any) -> float:
        number = _as_float(value)
        if self.least <= number < self.below:
            if self.kind == "number":
                return number
            if number.is_integer():
                return int(number)
        noun = "a whole number" if self.kind == "whole" else "a number"
        wanted = f"{noun} of {self.least:g} or more"
        if self.below < math.inf:
            wanted += f" and below {self.below:.10g}"
        raise _wrong_value(name, value, wanted)

    def _list(self, name: str, value: Any) -> tuple[str, ...]:
        if self.takes_mapping and isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        items = value if isinstance(value, list | tuple) else [value]
        words = []
        for item in items:
            if isinstance(item, os.PathLike):
                words.append(os.fspath(item))
            elif isinstance(item, str) or type(item) is int:
                words.append(str(item))
            else:
                wanted = "a list of names or numbers, with quotes around words like yes and no"
                raise _wrong_value(name, value, wanted)
        return tuple(words)

    def _choice(self, name: str, value: Any) -> str:
        spellings = _WORDS_FOR_BOOLEANS[value] if isinstance(value, bool) else (value,)
        for word in spellings:
            if word in self.choices:
                return word
        raise _wrong_value(name, value, f"one of {listing(self.choices)}")

    def _text(self, name: str, value: Any) -> str:
        if isinstance(value, str | os.PathLike) and (os.fspath(value) or self.may_be_empty):
            return os.fspath(value)
        raise _wrong_value(name, value, "some text")


def _as_float(value: Any) -> float:
    """Return NaN, which lies in no range, for a value that is not a number."""
    if isinstance(value, bool):
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _wrong_value(name: str, value: Any, wanted: str) -> TfbertError:
    return TfbertError(f"{name} is {value!r}; give {wanted}.")
