"""Messages are written for the command line. In Python they name keyword arguments instead."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from tfbert._base.errors import TfbertError
from tfbert._config.run_config import RULES

# Keywords of the Python interface that are not settings of a run.
_SWITCHES = (
    "accept_differences",
    "int8",
    "multi_label",
    "overwrite",
    "pair",
    "resume",
    "save_thresholds",
    "trainable",
)
_WITH_VALUES = (
    "data",
    "format",
    "id",
    "input_names",
    "labels",
    "min_precision",
    "min_recall",
    "opset",
    "out",
    "positive",
    "report",
    "shard",
    "template",
    "threshold",
)
_FORMATS = ("savedmodel", "keras", "kerashub", "hf", "onnx", "litert")
# A command that the user is told to run, up to the end of the message, is left as it is.
_COMMAND = re.compile(r"\btfbert [a-z]+ (?:\S+ )?--")
_FLAG = re.compile(r"(?<![\w'\"/-])--([a-z][a-z0-9-]*)(?: (\w+))?")


@contextmanager
def naming_keywords() -> Iterator[None]:
    """Respell the flags in a TfbertError that leaves this block. It is a decorator too."""
    try:
        yield
    except TfbertError as error:
        error.args = (with_keywords(error.for_command_line),)
        raise


def with_keywords(message: str) -> str:
    command = _COMMAND.search(message)
    end = command.start() if command else len(message)
    return _FLAG.sub(_as_keyword, message[:end]) + message[end:]


def _as_keyword(flag: re.Match[str]) -> str:
    name = flag[1].replace("-", "_")
    next_word = flag[2] or ""
    rest = f" {next_word}" if next_word else ""
    rule = RULES.get(name)
    if name in _SWITCHES or (rule and rule.kind == "switch"):
        return f"{name}=True{rest}"
    if not rule and name not in _WITH_VALUES:
        return flag[0]
    if next_word in (rule.choices if rule else _FORMATS):
        return f'{name}="{next_word}"'
    if next_word.isdecimal():
        return f"{name}={next_word}"
    return f"`{name}`{rest}"
