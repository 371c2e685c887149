"""Reads the plain data in a pickle. It imports nothing and calls nothing that the pickle names."""

import pickletools
from collections.abc import Iterable
from typing import Any, NamedTuple

_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "INT", "LONG"),
    *(
        "BINUNICODE",
        "SHORT_BINUNICODE",
        "BINSTRING",
        "SHORT_BINSTRING",
        "BINBYTES",
        "SHORT_BINBYTES",
    ),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_MOST_STEPS = 2_000_000  # a tensor takes about 40


class Name(NamedTuple):
    """A class or a function, as `module.name`."""

    path: str


class Call(NamedTuple):
    """A call that the pickle asks for, and that is not made."""

    path: str
    arguments: tuple[Any, ...]


class Foreign(Exception):
    """The pickle names something that is not allowed."""


def read_pickle(stream: Any, allowed: Iterable[str]) -> Any:
    """A persistent id stands for itself, and an OrderedDict is a dict."""
    names = {*allowed, "collections.OrderedDict"}
    stack: list[Any] = []
    below: list[list[Any]] = []
    memo: dict[Any, Any] = {}
    for step, (code, argument, _) in enumerate(pickletools.genops(stream)):
        if step > _MOST_STEPS:
            raise ValueError("its list of tensors is far too long")
        match code.name:
            case name if name in _LITERALS:
                stack.append(argument)
            case name if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case "EMPTY_DICT" | "EMPTY_LIST" as name:
                stack.append({} if name == "EMPTY_DICT" else [])
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MARK":
                below.append(stack)
                stack = []
            case "TUPLE" | "APPENDS" | "SETITEMS" as name:
                items = stack
                stack = below.pop()
                _gather(stack, name, items)
            case "TUPLE1" | "TUPLE2" | "TUPLE3" | "APPEND" | "SETITEM" as name:
                count = {"APPEND": 1, "SETITEM": 2}.get(name) or int(name[-1])
                _gather(stack, name, [stack.pop() for _ in range(count)][::-1])
            case "GLOBAL" | "STACK_GLOBAL":
                parts = str(argument).split(" ") if argument else [stack.pop(-2), stack.pop()]
                path = ".".join(parts)
                if path not in names:
                    raise Foreign(path)
                stack.append(Name(path))
            case "REDUCE":
                arguments = stack.pop()
                stack.append(_called(stack.pop().path, arguments))
            case "BUILD":  # a state dict's notes on its modules' versions
                stack.pop()
            case "PROTO" | "FRAME" | "BINPERSID" | "STOP":
                pass
            case name:
                raise ValueError(f"its pickle holds the instruction {name}")
    return stack.pop()


def _gather(stack: list[Any], instruction: str, items: list[Any]) -> None:
    if instruction.startswith("TUPLE"):
        stack.append(tuple(items))
    elif instruction.startswith("APPEND"):
        stack[-1].extend(items)
    else:
        stack[-1].update(_pairs(zip(items[::2], items[1::2], strict=True)))


def _called(path: str, arguments: tuple[Any, ...]) -> Any:
    if path == "collections.OrderedDict":  # Python 2 passed its items
        return _pairs(arguments[0] if arguments else ())
    return Call(path, arguments)


def _pairs(pairs: Iterable[Any]) -> dict[str, Any]:
    """Only names matter, and the hash of another key could take for ever."""
    return {key: value for key, value in pairs if type(key) is str}
