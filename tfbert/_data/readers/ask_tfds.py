"""A script: have TFDS prepare a data set, or copy a split of one to an Arrow file."""

import json
import os
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

_ROWS = 4096


def prepare(name: str, root: str) -> None:
    import tensorflow_datasets as tfds

    builder = tfds.builder(name, data_dir=root)
    builder.download_and_prepare()
    print(builder.data_dir)


def copy(folder: str, split: str, target: str) -> None:
    import numpy as np
    import pyarrow as pa
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(folder)
    kinds, classes = {}, {}
    for path, feature in _leaves(builder.info.features, ()):
        if len(feature.shape) > 1:  # an image, say
            continue
        is_text = np.dtype(feature.np_dtype).kind in "OSU"
        kind = pa.large_string() if is_text else pa.from_numpy_dtype(feature.np_dtype)
        kinds[path] = pa.list_(kind) if feature.shape else kind
        if names := getattr(feature, "names", None):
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
    if type(feature).__name__ in ("FeaturesDict", "Translation"):
        for name, inner in feature.items():
            yield from _leaves(inner, (*path, name))
    elif isinstance(feature.shape, tuple):
        yield path, feature


def _at(example: Any, path: tuple[str, ...]) -> Any:
    return _at(example[path[0]], path[1:]) if path else example


def _batches(builder: Any, split: str, paths: list[tuple[str, ...]]) -> Iterator[list[Any]]:
    import tensorflow_datasets as tfds

    if builder.info.file_format in (None, tfds.core.FileFormat.TFRECORD):
        in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
        rows = builder.as_dataset(split=split, read_config=in_order)
        for batch in rows.map(lambda row: tuple(_at(row, p) for p in paths)).ragged_batch(_ROWS):
            yield [c.to_list() if hasattr(c, "to_list") else c.numpy().tolist() for c in batch]
    else:
        examples = iter(builder.as_data_source(split=split))
        while batch := list(islice(examples, _ROWS)):
            cells = ([_at(row, path) for row in batch] for path in paths)
            yield [[c.tolist() if hasattr(c, "tolist") else c for c in cs] for cs in cells]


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
