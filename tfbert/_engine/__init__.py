"""Everything that needs TensorFlow. Importing this package loads it, quietly."""

import os
import sys

from tfbert._base.errors import TfbertError
from tfbert._base.startup import loading_tensorflow

if "keras" not in sys.modules:
    os.environ["KERAS_BACKEND"] = "tensorflow"
with loading_tensorflow():
    import keras
    import tensorflow as tf

    tf.config.list_physical_devices()
    tf.get_logger()  # its first use would reset its level
if keras.backend.backend() != "tensorflow":
    raise TfbertError(
        f"Keras is already running on {keras.backend.backend()}. "
        "Set KERAS_BACKEND=tensorflow before it is imported."
    )

__all__ = ["keras", "tf"]
