"""pytorch_model.bin, read without torch: the zip layout of PyTorch 1.6, and the one before it."""

import io
import mmap
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy to read bfloat16)
import numpy as np

from tfbert._base.errors import TfbertError, clip
from tfbert._checkpoints.formats.inert_pickle import Foreign, InertCall, InertUnpickler
from tfbert._checkpoints.formats.stored import Stored

_TYPES = {
    f"{module}.{name}Storage": dtype
    for module in ("torch", "torch.cuda")
    for name, dtype in {
        **{"Double": "float64", "Float": "float32", "Half": "float16", "BFloat16": "bfloat16"},
        **{"Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8"},
        **{"Byte": "uint8", "Bool": "bool"},
    }.items()
}
_TENSOR = ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2")
_PARAMETER = "torch._utils._rebuild_parameter"
_ALLOWED = (*_TYPES, *_TENSOR, _PARAMETER)
_WRAPPERS = ("state_dict", "model_state_dict", "model")
_LEGACY_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_LARGEST_PICKLE = 1 << 26

Reader = Callable[[str, int, int], bytes]  # from a storage's key, an offset and a count of bytes


@dataclass(frozen=True)
class _View:
    """Where a tensor's numbers lie in a storage, counted in numbers."""

    key: str
    dtype: np.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def load(self, read: Reader) -> np.ndarray:
        size = self.dtype.itemsize
        span = 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        data = read(self.key, self.offset * size, span * size)
        # NumPy checks that the strides stay inside `data`.
        return np.ndarray(self.shape, self.dtype, data, 0, [step * size for step in self.strides])


def list_torch(path: Path) -> list[Stored]:
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    try:
        state, read = _open_zip(path) if is_zip else _open_legacy(path)
    except Foreign as foreign:
        raise TfbertError(
            f"{path} holds pickled code ({clip(str(foreign))}), which tfbert never runs. If you "
            "trust it, load it in PyTorch and write it with save_pretrained."
        ) from None
    if not isinstance(state, dict):
        raise ValueError("it holds no dict of tensors")
    state = next((state[key] for key in _WRAPPERS if isinstance(state.get(key), dict)), state)
    views = {str(name): _view(each) for name, each in state.items() if type(each) is InertCall}
    return [
        Stored(path, name, view.shape, view.dtype.name, partial(view.load, read))
        for name, view in views.items()
    ]


def _view(call: InertCall) -> _View:
    if call.path == _PARAMETER:
        call = call.arguments[0]
    (_, kind, key, _, _, *part), offset, shape, strides, *_ = call.arguments
    if part and part[0]:  # long ago, a storage could be a part of another
        offset += part[0][1]
    is_sound = all(type(n) is int and 0 <= n < 1 << 48 for n in (offset, *shape, *strides))
    if call.path not in _TENSOR or type(key) is not str or not is_sound:
        raise ValueError("a tensor's layout makes no sense")
    return _View(key, np.dtype(_TYPES[kind.path]), offset, tuple(shape), tuple(strides))


def _open_zip(path: Path) -> tuple[Any, Reader]:
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]
        if f"{root}/byteorder" in archive.namelist():
            with archive.open(f"{root}/byteorder") as order:
                _require_little_endian(order.read(6) == b"little")
        with archive.open(f"{root}/data.pkl") as member:
            state = InertUnpickler(io.BytesIO(member.read(_LARGEST_PICKLE)), _ALLOWED).load()

    def read(key: str, offset: int, count: int) -> bytes:
        with zipfile.ZipFile(path) as archive, archive.open(f"{root}/data/{key}") as member:
            member.seek(offset)
            return member.read(count)

    return state, read


def _open_legacy(path: Path) -> tuple[Any, Reader]:
    """Five pickles, and then each storage: its length in 8 bytes, and its numbers."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[:1] != b"\x80":
            raise ValueError("it is not a PyTorch file")
        if InertUnpickler(data, _ALLOWED).load() != _LEGACY_MAGIC_NUMBER:
            raise ValueError("it was not written by torch.save")
        _, system, state, keys = (InertUnpickler(data, _ALLOWED).load() for _ in range(4))
        _require_little_endian(system["little_endian"])
        sizes = {view.key: view.dtype.itemsize for view in map(_view, _calls(state))}
        spans = {}
        for key in keys:
            if type(key) is not str:
                raise ValueError("a storage has no name")
            count = int.from_bytes(data.read(8), "little") * sizes[key]
            spans[key] = data.tell(), count
            data.seek(count, io.SEEK_CUR)

    def read(key: str, offset: int, count: int) -> bytes:
        start, length = spans[key]
        with path.open("rb") as file:
            file.seek(start + offset)
            return file.read(max(0, min(count, length - offset)))

    return state, read


def _calls(state: Any) -> list[InertCall]:
    """Every tensor, however deep it lies."""
    found = []
    waiting = [state]
    seen = set()
    while waiting:
        item = waiting.pop()
        if id(item) not in seen:
            seen.add(id(item))
            if type(item) is InertCall:
                found.append(item)
            elif isinstance(item, dict | list | tuple):
                waiting += item.values() if isinstance(item, dict) else item
    return found


def _require_little_endian(is_little: bool) -> None:
    if not is_little:
        raise ValueError("it was written on a big-endian machine")
