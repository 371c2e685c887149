"""The tensors in a folder's safetensors files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy to read bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open

from tfbert._errors import TfbertError, first_line

_FLOATS = ("F64", "F32", "F16", "BF16")
_OTHER_FORMATS = ("pytorch_model.bin", "tf_model.h5", "flax_model.msgpack")
_AGAIN = "Download or copy the checkpoint again."


@dataclass(frozen=True)
class Stored:
    file: Path
    name: str
    shape: tuple[int, ...]
    dtype: str

    def read(self) -> np.ndarray:
        if self.dtype not in _FLOATS:
            raise TfbertError(
                f"{self.name} in {self.file} holds {self.dtype}. Give a checkpoint that is not "
                "quantized."
            )
        with _reading(self.file), safe_open(self.file, "np") as file:
            array = file.get_tensor(self.name).astype(np.float32, copy=False)
        if not np.isfinite(array).all():
            raise TfbertError(
                f"{self.file} is damaged: {self.name} holds NaN or infinity. {_AGAIN}"
            )
        return array


def list_tensors(folder: Path, source: str) -> list[Stored]:
    """Read the files' headers only."""
    tensors = []
    for path in _files(folder, source):
        with _reading(path), safe_open(path, "np") as file:
            for name in list(file.keys()):
                part = file.get_slice(name)
                tensors.append(Stored(path, name, tuple(part.get_shape()), part.get_dtype()))
    return tensors


def _files(folder: Path, source: str) -> list[Path]:
    if (single := folder / "model.safetensors").exists():
        return [single]
    if (index := folder / "model.safetensors.index.json").exists():
        with _reading(index):
            shards = set(json.loads(index.read_bytes())["weight_map"].values())
            return [folder / Path(shard).name for shard in sorted(shards)]
    other = next((f" (only {name})" for name in _OTHER_FORMATS if (folder / name).exists()), "")
    raise TfbertError(
        f"{source} has no model.safetensors{other}. Load it in transformers and write it with "
        "save_pretrained, or choose a checkpoint that has that file."
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise TfbertError(f"{path} is damaged or missing ({first_line(error)}). {_AGAIN}") from None
