"""Lines of history as TensorBoard's scalars. Writing them does not need TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfbert._base.files import remove

Line = dict[str, Any]


@contextmanager
def scalars(folder: Path, earlier: list[Line]) -> Iterator[Callable[[Line], None]]:
    """Yield a writer of lines. The `earlier` ones are written anew, so no step shows twice."""
    remove(folder)
    writer = tf.summary.create_file_writer(str(folder))

    def write(line: Line) -> None:
        summary = tf.compat.v1.Summary()
        for group, values in (("train", line), ("eval", line.get("eval", {}))):
            for name, value in values.items():
                if isinstance(value, float) and name != "seconds":
                    summary.value.add(tag=f"{group}/{name}", simple_value=value)
        with writer.as_default():
            tf.summary.experimental.write_raw_pb(summary.SerializeToString(), line["step"])
        writer.flush()

    try:
        for line in earlier:
            write(line)
        yield write
    finally:
        writer.close()
