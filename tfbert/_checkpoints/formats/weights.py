"""The tensors of a Hugging Face folder, in whichever format it has, whole or in shards."""

import json
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy to read bfloat16)
import numpy as np
from safetensors import safe_open

from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.formats.hdf5 import list_datasets
from tfbert._checkpoints.formats.stored import AGAIN, Stored, reading
from tfbert._checkpoints.formats.tensorflow_names import from_tensorflow
from tfbert._checkpoints.formats.torch_file import list_torch

_TYPES = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_INDEX = ".index.json"
_LFS_POINTER = b"version https://git-lfs"


def _list_safetensors(path: Path) -> list[Stored]:
    def load(name: str) -> np.ndarray:
        with safe_open(path, "np") as file:
            return file.get_tensor(name)

    tensors = []
    with safe_open(path, "np") as file:
        for name in list(file.keys()):
            part = file.get_slice(name)
            dtype = _TYPES.get(part.get_dtype(), part.get_dtype())
            tensors.append(Stored(path, name, tuple(part.get_shape()), dtype, partial(load, name)))
    return tensors


_READERS: dict[str, Callable[[Path], list[Stored]]] = {
    "model.safetensors": _list_safetensors,
    "pytorch_model.bin": list_torch,
    "tf_model.h5": list_datasets,
}


_ADAPTER_READERS = {"adapter_model.safetensors": _list_safetensors, "adapter_model.bin": list_torch}
ADAPTER_WEIGHTS = tuple(_ADAPTER_READERS)


def has_weights(names: Collection[str]) -> bool:
    return any(name.removesuffix(_INDEX) in _READERS for name in names)


def list_adapter_tensors(folder: Path, source: str) -> list[Stored]:
    for name, read in _ADAPTER_READERS.items():
        if (folder / name).is_file():
            with reading(folder / name):
                return read(folder / name)
    raise TfbertError(f"the adapter {source} has none of {listing(ADAPTER_WEIGHTS)}. {AGAIN}")


def main_file(names: Collection[str], source: str) -> str:
    """The best of a checkpoint's weight files, or of its indexes of shards."""
    for name in _READERS:
        for file in (name, name + _INDEX):
            if file in names:
                return file
    others = [name for name in names if name.endswith((".msgpack", ".onnx", ".ckpt.index", ".pt"))]
    only = f" (only {listing(others)})" if others else ""
    raise TfbertError(
        f"{source} has none of {listing(_READERS)}{only}. "
        "Write it with transformers' save_pretrained, or choose another checkpoint."
    )


def shard_names(index: Path) -> list[str]:
    with reading(index):
        entries = json.loads(index.read_bytes())["weight_map"].values()
        shards = (name for entry in entries for name in (entry if type(entry) is list else [entry]))
        return sorted({Path(name).name for name in shards})


def list_tensors(folder: Path, source: str) -> list[Stored]:
    """Read the files' headers only."""
    main = main_file([file.name for file in folder.iterdir()], source)
    tensors = []
    for name in shard_names(folder / main) if main.endswith(_INDEX) else [main]:
        path = folder / name
        with reading(path):
            with path.open("rb") as file:
                if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                    raise TfbertError(f"{path} is a Git LFS pointer. Run git lfs pull in {folder}.")
            tensors += _READERS[main.removesuffix(_INDEX)](path)
    return [from_tensorflow(tensor) if "/" in tensor.name else tensor for tensor in tensors]
