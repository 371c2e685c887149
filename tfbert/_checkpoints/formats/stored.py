"""A tensor in a file, which is read only when it is needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tfbert._base.errors import TfbertError, first_line

AGAIN = "Download or copy the checkpoint again."
_FLOATS = ("float64", "float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Stored:
    file: Path
    name: str
    shape: tuple[int, ...]
    dtype: str
    load: Callable[[], np.ndarray]

    def read(self) -> np.ndarray:
        if self.dtype not in _FLOATS:
            raise TfbertError(
                f"{self.name} in {self.file} holds {self.dtype}. Give a checkpoint that is not "
                "quantized."
            )
        with reading(self.file), np.errstate(all="ignore"):
            array = np.require(self.load(), np.float32, ["C", "W"])
        if not np.isfinite(array).all():
            raise TfbertError(f"{self.file} is damaged: {self.name} holds NaN or infinity. {AGAIN}")
        return array

    def changed(self, name: str, change: Callable[[np.ndarray], np.ndarray]) -> "Stored":
        """The same numbers under another name, in the arrangement that `change` gives them."""
        with reading(self.file):
            shape = change(np.broadcast_to(np.False_, self.shape)).shape
        return replace(self, name=name, shape=shape, load=lambda: change(self.load()))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Around the parsing of a file, which may raise anything if the file is broken."""
    try:
        yield
    except TfbertError:
        raise
    except Exception as error:
        raise TfbertError(f"{path} is damaged or missing ({first_line(error)}). {AGAIN}") from None
