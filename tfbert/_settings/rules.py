"""Which values a setting takes. Flags arrive as text, and so does YAML's `2e-5`."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictStr, TypeAdapter

from tfbert._base.errors import TfbertError, listing
from tfbert._base.sizes import parse_size

# YAML reads a bare on, off, yes or no as a boolean.
_WORDS_FOR_BOOLEANS = {True: ("on", "yes"), False: ("off", "no")}


@dataclass(frozen=True)
class Rule:
    annotation: Any  # for pydantic
    wanted: str  # for a message: "give ..."
    metavar: str | None
    kind: Literal["number", "switch", "list", "text"] = "text"

    def check(self, name: str, value: Any) -> Any:
        """Return the value in its proper type."""
        try:
            return TypeAdapter(self.annotation).validate_python(value)
        except ValueError:
            raise TfbertError(f"{name} is {value!r}; give {self.wanted}.") from None

    def where(self, condition: Callable[[Any], object], wanted: str) -> "Rule":
        validator = AfterValidator(_requiring(condition))
        return replace(self, annotation=Annotated[self.annotation, validator], wanted=wanted)


def setting(default: Any, rule: Rule, help: str) -> Any:
    """Declare a field of a dataclass of settings."""
    return field(default=default, metadata={"rule": rule, "help": help})


def choice(help: str, *choices: str) -> Any:
    """Declare a field that takes one of `choices`. The first is the default."""
    return setting(choices[0], one_of(*choices), help)


def number(least: float = 0, below: float = math.inf) -> Rule:
    wanted = f"a number of {least:g} or more"
    if below < math.inf:
        wanted += f" and below {below:.10g}"
    no_boolean = BeforeValidator(_requiring(lambda value: not isinstance(value, bool)))
    return Rule(Annotated[float, Field(ge=least, lt=below), no_boolean], wanted, "X", "number")


def whole(least: int = 0, below: float = math.inf) -> Rule:
    rule = number(least, below)
    rule = rule.where(float.is_integer, rule.wanted.replace("a number", "a whole number"))
    return replace(rule, annotation=Annotated[rule.annotation, AfterValidator(int)], metavar="N")


def one_of(*choices: str) -> Rule:
    def as_word(value: Any) -> Any:
        words = _WORDS_FOR_BOOLEANS[value] if isinstance(value, bool) else ()
        return next((word for word in words if word in choices), value)

    rule = Rule(Annotated[StrictStr, BeforeValidator(as_word)], "", "|".join(choices))
    return rule.where(choices.__contains__, f"one of {listing(choices, most=len(choices))}")


def text(metavar: str) -> Rule:
    return replace(ANY_TEXT.where(bool, "some text"), metavar=metavar)


def words(metavar: str) -> Rule:
    """One word stands for a list of it, and {a: 1} for ["a=1"]."""
    wanted = "a list of names or numbers, with quotes around words like yes and no"
    annotation = Annotated[tuple[_Word, ...], BeforeValidator(_as_list)]
    return Rule(annotation, wanted, metavar, "list")


def _requiring(condition: Callable[[Any], object]) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not condition(value):
            raise ValueError
        return value

    return check


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _as_list(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    return value if isinstance(value, list | tuple) else [value]


_TextOrPath = Annotated[StrictStr, BeforeValidator(_path_as_text)]
_Word = Annotated[_TextOrPath, BeforeValidator(_number_as_text)]

SWITCH = Rule(StrictBool, "true or false", None, "switch")
ANY_TEXT = Rule(_TextOrPath, "some text", "TEXT")
COLUMN = Rule(_Word, "a column's name or number", "COL")
SIZE = Rule(_Word, "", "SIZE").where(parse_size, "a size with its unit, such as 7GiB or 800MB")
