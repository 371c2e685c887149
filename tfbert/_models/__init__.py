"""The encoder, the decoder and the parts of heads, in Keras operations alone."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any  # of whichever backend Keras runs on
Tensors = dict[str, Tensor]
