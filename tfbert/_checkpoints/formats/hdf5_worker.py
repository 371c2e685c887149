"""A script: print the name, shape, type and place of each array in an HDF5 file."""

import json
import sys
from typing import Any


def main(path: str) -> None:
    import h5py

    found = []

    def collect(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or item.shape is None:
            return
        is_bfloat16 = item.dtype.kind == "V" and item.dtype.itemsize == 2  # as Keras stores it
        if is_bfloat16 or item.dtype.kind in "fiub":
            code = "bfloat16" if is_bfloat16 else item.dtype.str
            found.append([name, item.shape, code, None if item.external else item.id.get_offset()])

    with h5py.File(path, "r", locking=False) as file:
        file.visititems(collect)
    print(json.dumps(found))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:  # whatever it is, the parent puts it in its message
        print(ascii(" ".join(str(error).split()) or type(error).__name__)[1:-1])
        sys.exit(1)
