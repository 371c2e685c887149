"""The encoder, the pipeline and the optimizer, as parts of a user's own Keras model."""

import tfbert._engine  # noqa: F401  (TensorFlow must load with its settings)
