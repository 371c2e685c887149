"""A script: have TFDS prepare a data set, or copy a split of one to an Arrow file."""

import json
import os
import sys
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from operator import getitem
from typing import Any

_BATCH_ROWS = 4096


def prepare(name: str, root: str) -> None:
    """Download and prepare a data set under `root`, and print its folder."""
    import tensorflow_datasets as tfds

    builder = tfds.builder(name, data_dir=root)
    builder.download_and_prepare()
    print(builder.data_dir)


def copy(folder: str, split: str, target: str) -> None:
    """Write one split of a prepared data set to the Arrow file `target`."""
    import numpy as np
    import pyarrow as pa
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(folder)
    kinds = {}
    classes = {}
    for path, feature in _leaves(builder.info.features, ()):
        if len(feature.shape) > 1:  # an image, say
            continue
        is_text = np.dtype(feature.np_dtype).kind in "OSU"
        kind = pa.large_string() if is_text else pa.from_numpy_dtype(feature.np_dtype)
        kinds[path] = pa.list_(kind) if feature.shape else kind
        names = getattr(feature, "names", None)
        if names:
            classes[".".join(path)] = {"_type": "ClassLabel", "names": names}
    schema = pa.schema(
        [(".".join(path), kind) for path, kind in kinds.items()],
        {"huggingface": json.dumps({"info": {"features": classes}})},
    )
    with pa.ipc.new_stream(target, schema) as writer:
        for columns in _batches(builder, split, list(kinds)):
            arrays = [pa.array(c, kind) for c, kind in zip(columns, kinds.values(), strict=True)]
            writer.write_batch(pa.record_batch(arrays, schema=schema))


def _leaves(feature: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each feature that holds values, with the keys that lead to it."""
    if type(feature).__name__ in ("FeaturesDict", "Translation"):
        for name, inner in feature.items():
            yield from _leaves(inner, (*path, name))
    elif isinstance(feature.shape, tuple):
        yield path, feature


def _value_at(example: Any, path: tuple[str, ...]) -> Any:
    return reduce(getitem, path, example)


def _batches(builder: Any, split: str, paths: list[tuple[str, ...]]) -> Iterator[list[Any]]:
    """Yield batches of rows in their stored order, each as a list of columns."""
    import tensorflow_datasets as tfds

    if builder.info.file_format in (None, tfds.core.FileFormat.TFRECORD):
        in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
        rows = builder.as_dataset(split=split, read_config=in_order)
        rows = rows.map(lambda row: tuple(_value_at(row, path) for path in paths))
        for batch in rows.ragged_batch(_BATCH_ROWS):
            yield [_tensor_as_list(column) for column in batch]
        return
    examples = iter(builder.as_data_source(split=split))
    while batch := list(islice(examples, _BATCH_ROWS)):
        yield [[_as_python(_value_at(row, path)) for row in batch] for path in paths]


def _tensor_as_list(tensor: Any) -> list[Any]:
    is_ragged = hasattr(tensor, "to_list")
    return tensor.to_list() if is_ragged else tensor.numpy().tolist()


def _as_python(cell: Any) -> Any:
    return cell.tolist() if hasattr(cell, "tolist") else cell


if __name__ == "__main__":
    os.environ |= {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "3"}
    try:
        if sys.argv[1] == "prepare":
            prepare(*sys.argv[2:])
        else:
            copy(*sys.argv[2:])
    except Exception as error:  # whatever it is, the parent puts it in its message
        print(" ".join(str(error).split()) or type(error).__name__)
        sys.exit(1)
