"""The encoder, the decoder, the heads and the losses, in Keras operations alone."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any  # of whichever backend Keras runs on
