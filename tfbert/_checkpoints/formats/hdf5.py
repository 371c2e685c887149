"""The arrays in an HDF5 file.

The HDF5 library can crash or spin on a damaged file. So a child process asks it only where each
array lies, and the bytes are then read directly.
"""

import json
import math
import subprocess
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

from tfbert._base.processes import run_script
from tfbert._checkpoints.formats.stored import Stored

_SECONDS = 30


def list_datasets(path: Path) -> list[Stored]:
    try:
        child = run_script(Path(__file__).with_name("hdf5_worker.py"), path, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise ValueError(f"the HDF5 library took over {_SECONDS} s to list it") from None
    if child.returncode:
        raise ValueError(child.stdout.strip() or "the HDF5 library crashed on it")
    tensors = []
    for name, shape, code, offset in json.loads(child.stdout):
        dtype = np.dtype(ml_dtypes.bfloat16 if code == "bfloat16" else code)
        load = partial(_load, path, tuple(shape), dtype, offset)
        tensors.append(Stored(path, name, tuple(shape), dtype.name, load))
    return tensors


def _load(path: Path, shape: tuple[int, ...], dtype: np.dtype, offset: int | None) -> np.ndarray:
    if offset is None:
        raise ValueError("an array is compressed or lies in another file, as Keras never writes it")
    return np.fromfile(path, dtype, math.prod(shape), offset=offset).reshape(shape)
