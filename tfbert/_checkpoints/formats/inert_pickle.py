"""Reads the plain data in a pickle. It imports nothing and calls nothing that the pickle names."""

import pickle
from collections.abc import Collection
from typing import Any, NamedTuple


class Name(NamedTuple):
    """Stands in for a class or a function, as `module.name`."""

    path: str

    def __call__(self, *arguments: Any) -> "InertCall":
        return InertCall(self.path, arguments)


class InertCall(NamedTuple):
    """A call that the pickle asks for, and that is not made."""

    path: str
    arguments: tuple[Any, ...]


class Foreign(Exception):
    """The pickle names something that is not allowed."""


class _StateDict(dict[Any, Any]):
    def __setstate__(self, state: Any) -> None:
        """Its attributes only give the versions of PyTorch's modules."""


# The C version sizes its memo by any index in the file, so a damaged one could fill the memory.
class InertUnpickler(pickle._Unpickler):
    def __init__(self, stream: Any, allowed: Collection[str]) -> None:
        super().__init__(stream, encoding="latin-1")
        self._allowed = allowed

    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}"
        if path == "collections.OrderedDict":
            return lambda items=(): _StateDict(items)  # not the class, which a pickle could change
        if path not in self._allowed:
            raise Foreign(path)
        return Name(path)

    def persistent_load(self, storage: Any) -> Any:
        return storage
